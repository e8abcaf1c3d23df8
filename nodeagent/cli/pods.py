"""nodeagent pods"""

import argparse

from nodeagent.cli import ask, printing
from nodeagent.server.answers import PodAnswer, PodsAnswer


def build_parser() -> argparse.ArgumentParser:
    return ask.parser("pods", "List every pod on the node, and manifests with problems.")


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    body = ask.ask(options, f"{ask.API}/pods")
    if options.output == "json":
        ask.print_json(body)
        return 0
    answer = ask.decode(body, PodsAnswer)
    if answer.pods:
        printing.print_table(
            ("NAMESPACE", "NAME", "READY", "STATUS", "RESTARTS", "AGE", "IP"), map(_row, answer.pods)
        )
    else:
        print("No pods.")
    if notes := [(f"{pod.namespace}/{pod.name}:", pod.message) for pod in answer.pods if pod.message]:
        print()
        printing.print_table((), notes)
    if unhealthy := next(filter(_is_unhealthy, answer.pods), None):
        print()
        printing.print_text(f"For the cause and what happens next: nodeagent why {unhealthy.name}")
    # A rejected manifest is part of the answer: it is why a pod is missing.
    if rejected := [manifest for manifest in answer.manifests if manifest.rejected]:
        print("\nRejected manifests:")
        for manifest in rejected:
            for problem in manifest.problems:
                printing.print_text(problem, "  ")
            if manifest.pod:
                printing.print_text(f"Pod {manifest.pod} goes on as that file last described it.", "  ")
    for manifest in answer.manifests:
        for problem in () if manifest.rejected else manifest.problems:
            printing.warn(problem)
    return 0


def _is_unhealthy(pod: PodAnswer) -> bool:
    return not pod.foreign and pod.phase != "Succeeded" and pod.ready_containers != pod.containers


def _row(pod: PodAnswer) -> tuple[object, ...]:
    return (
        pod.namespace,
        pod.name,
        "-" if pod.ready_containers is None else f"{pod.ready_containers}/{pod.containers}",
        f"{pod.status} (foreign)" if pod.foreign else pod.status,
        pod.restarts,
        printing.age(pod.start_time) if pod.start_time else "-",
        pod.pod_ip or "-",
    )
