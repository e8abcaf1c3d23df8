"""nodeagent logs"""

import argparse
import json
import math
import sys
from datetime import datetime
from urllib.parse import quote, urlencode

from nodeagent.cli import ask, printing
from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.explain.names import AmbiguousName, NamedThing, UnknownName, choose, pod_names
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.model.times import SECOND, parse_duration
from nodeagent.server.answers import PodAnswer, PodsAnswer


def build_parser() -> argparse.ArgumentParser:
    parser = ask.parser("logs", "Print what a container has written.")
    parser.add_argument("pod", metavar="POD", help="a pod's name, or its manifest's")
    parser.add_argument("-c", "--container", default="", metavar="NAME", help="default: the pod's first")
    parser.add_argument(
        "-f", "--follow", action="store_true", help="go on printing until the container exits"
    )
    parser.add_argument(
        "-p", "--previous", action="store_true", help="the previous instance of the container"
    )
    parser.add_argument("--tail", type=int, default=-1, metavar="N", help="only the last N lines")
    parser.add_argument("--since", metavar="WHEN", help="a duration such as 10m, or an RFC 3339 time")
    parser.add_argument("--timestamps", action="store_true", help="begin each line with its time")
    parser.add_argument("--raw", action="store_true", help="the exact bytes, control characters included")
    return parser


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    if options.raw and options.output == "json":
        raise UsageError(Problem("cannot be combined with -o json", "Leave one out.", "--raw"))
    query = _query(options)
    pod = _find_pod(options.pod, ask.decode(ask.ask(options, f"{ask.API}/pods"), PodsAnswer))
    place = (pod.namespace, pod.name, _container(pod, options.container))
    path = f"/containerLogs/{'/'.join(quote(part, safe='') for part in place)}?{urlencode(query)}"
    show = bytes if options.raw else _as_json if options.output == "json" else _as_text
    try:
        for lines in ask.ask_lines(options, path):
            sys.stdout.buffer.write(b"".join(map(show, lines)))
            sys.stdout.buffer.flush()
    except Refusal as refusal:
        if refusal.problems[0].remedy:
            raise
        raise Refusal(Problem(str(refusal), f"See 'nodeagent why {printing.plain(pod.name)}'.")) from None
    return 0


def _find_pod(name: str, answer: PodsAnswer) -> PodAnswer:
    candidates = [
        NamedThing(
            f"{p.namespace}/{p.name}", pod_names(p.namespace, p.name, p.uid, answer.node, p.manifest), p
        )
        for p in answer.pods
    ]
    try:
        return choose(name, candidates).thing
    except AmbiguousName as several:
        raise Refusal(Problem(f"{quoted(name)} is ambiguous", printing.plain(several.hint))) from None
    except UnknownName as unknown:
        remedy = printing.plain(unknown.hint) or "'nodeagent pods' lists them."
        raise Refusal(Problem(f"no pod is called {quoted(name)}", remedy)) from None


def _container(pod: PodAnswer, asked: str) -> str:
    names = pod.container_names
    if not names:
        remedy = "Use crictl logs, or look in /var/log/pods."
        raise Refusal(Problem(f"this agent does not run pod {printing.plain(pod.name)}", remedy))
    if asked and asked not in names:
        remedy = did_you_mean(asked, names, f"It has {', '.join(names)}.")
        raise Refusal(Problem(f"pod {pod.name} has no container {quoted(asked)}", remedy))
    if not asked and names[1:]:
        printing.warn(f"this is container {names[0]}; -c chooses another: {', '.join(names[1:])}", "note")
    return asked or names[0]


def _query(options: argparse.Namespace) -> dict[str, object]:
    timestamps = options.timestamps or options.output == "json"
    query: dict[str, object] = {
        "follow": options.follow,
        "previous": options.previous,
        "timestamps": timestamps,
    }
    if options.tail >= 0:
        query["tailLines"] = options.tail
    return query if options.since is None else query | _since(options.since)


def _since(text: str) -> dict[str, object]:
    try:
        if ":" in text or text.count("-") > 1:
            return {"sinceTime": datetime.fromisoformat(text).astimezone().isoformat()}
        if (seconds := math.ceil(parse_duration(text) / SECOND)) > 0:
            return {"sinceSeconds": seconds}
    except (ValueError, OverflowError):
        pass
    remedy = "Write it like 90s, 48h or 2026-01-02T15:04:05Z."
    raise UsageError(
        Problem(f"{quoted(text)} is neither a duration above zero nor a time", remedy, "--since")
    )


def _text_of(line: bytes) -> str:
    return line.removesuffix(b"\n").removesuffix(b"\r").decode(errors="backslashreplace")


def _as_text(line: bytes) -> bytes:
    return "\t".join(map(printing.plain, _text_of(line).split("\t"))).encode() + b"\n"


def _as_json(line: bytes) -> bytes:
    time, _, text = _text_of(line).partition(" ")
    return json.dumps({"time": time, "text": text}).encode() + b"\n"
