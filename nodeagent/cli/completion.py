"""nodeagent completion: the scripts only pass the command line back, so they never go out of date."""

import argparse
import contextlib
import importlib
import io
import os
import re
from collections.abc import Iterable
from itertools import pairwise

import msgspec

from nodeagent.cli import ask
from nodeagent.cli.main import COMMANDS
from nodeagent.model.problem import Refusal
from nodeagent.server.answers import PodsAnswer

TIMEOUT_SECONDS = 2
SCRIPTS = {
    "bash": r"""_nodeagent() {
    local line=${COMP_LINE:0:COMP_POINT}
    local word=${line##* }
    mapfile -t COMPREPLY < <("$1" completion bash "--line=$line" 2>/dev/null)
    # bash replaces only what follows the last : or = of the word.
    COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")
}
complete -o default -F _nodeagent nodeagent""",
    "zsh": r"""#compdef nodeagent
_nodeagent() {
    local -a found
    found=(${(f)"$(${~words[1]} completion zsh "--line=${words[1,CURRENT]}" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _nodeagent ]]; then _nodeagent; else compdef _nodeagent nodeagent; fi""",
    "fish": r"""function __nodeagent_complete
    set -l found (nodeagent completion fish "--line="(commandline -cp | string collect) 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path (commandline -ct)
    end
end
complete -c nodeagent -f -a '(__nodeagent_complete)'""",
}
_TAKE_KUBELET_FLAGS = ("config", "doctor", "simulate")
_ACTIONS = {
    "completion": tuple(SCRIPTS),
    "config": ("show", "explain", "check"),
    "pressure": ("set", "clear"),
    "service": ("install", "uninstall"),
}
# From Python 3.13 the value is shown once, after the last spelling: "-c, --container NAME".
_OPTION = re.compile(
    r"(?:^  |, )(--?[a-z][\w-]*)(?=(?:, --[\w-]+)?(?: (\{\S+\}|[A-Z][^\s,]*))?)", re.MULTILINE
)
_SAFE = re.compile(r"[\w./:@=+-]+", re.ASCII)  # bash puts a completion on the line unquoted


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "nodeagent completion",
        description="Print a completion script. For this shell: source <(nodeagent completion bash)",
        allow_abbrev=False,
    )
    parser.add_argument("shell", choices=SCRIPTS)
    parser.add_argument("--line", help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    if options.line is None:
        print(SCRIPTS[options.shell])
        return 0
    *before, word = re.split(r"\s+", options.line.lstrip())
    for each in sorted(set(_candidates(before[1:], word))):
        if each.startswith(word) and _SAFE.fullmatch(each):
            print(each)
    return 0


def _candidates(before: list[str], word: str) -> Iterable[str]:
    """None at all leaves the shell to offer files."""
    command = before[0] if before else ""
    if command not in COMMANDS or "--" in before:
        return _kubelet_flags() if word.startswith("-") else () if before else COMMANDS
    options = _options([command, *(each for each in before[1:2] if each in _ACTIONS.get(command, ()))])
    if word.startswith("-"):
        return [*options, *(_kubelet_flags() if command in _TAKE_KUBELET_FLAGS else ())]
    operands = [now for last, now in pairwise(before) if now[0] != "-" and not options.get(last)]
    if command == "logs" and before[-1] in ("-c", "--container"):
        pods = _from_agent(before, "pods", PodsAnswer)
        wanted = operands[0].rpartition("/")[2] if operands else ""
        return [
            c
            for pod in (pods.pods if pods else ())
            if pod.name.startswith(wanted)
            for c in pod.container_names
        ]
    if value := options.get(before[-1]):
        return value.strip("{}").split(",") if value.startswith("{") else ()
    if operands:
        return _action_operands(command, operands[0])
    return (
        _names(command, before, word) if command in ("why", "logs", "events") else _ACTIONS.get(command, ())
    )


def _options(command: list[str]) -> dict[str, str]:
    """Each with what its help shows for its value."""
    os.environ["PYTHON_COLORS"] = "0"  # it outranks FORCE_COLOR
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        importlib.import_module(f"nodeagent.cli.{command[0]}").main([*command[1:], "--help"])
    return dict(_OPTION.findall(text.getvalue().partition("\noptions:")[2]))


def _kubelet_flags() -> list[str]:
    from nodeagent.config.flag_help import flag_help  # late, as below: most completions need none of it

    return re.findall(r"--[a-z][\w-]*", flag_help())


def _action_operands(command: str, action: str) -> Iterable[str]:
    if (command, action) == ("config", "explain"):
        from nodeagent.config.fields import FIELDS

        return FIELDS
    if command == "pressure":
        from nodeagent.pressure.signals import RESOURCES

        return RESOURCES
    return ()


def _names(command: str, before: list[str], word: str) -> list[str]:
    names = []
    if answer := _from_agent(before, "pods", PodsAnswer):
        names += [f"{pod.namespace}/{pod.name}" if "/" in word else pod.name for pod in answer.pods]
        if command == "why":
            names += [each.file.rpartition("/")[2] for each in answer.manifests if each.rejected]
    if command == "why" and (images := _from_agent(before, "images", _Images)):
        names += [name for image in images.images for name in image.names if "@" not in name or "@" in word]
    return names


class _Image(msgspec.Struct):
    names: list[str]


class _Images(msgspec.Struct):
    images: list[_Image]


def _from_agent(before: list[str], route: str, kind: type[ask.T]) -> ask.T | None:
    """The one that the line names, if it names one."""
    line = " ".join(before)
    given = {name: re.search(rf"--{name}[= ](\S+)", line) for name in ("socket", "root-dir")}
    options = argparse.Namespace(**{name.replace("-", "_"): hit and hit[1] for name, hit in given.items()})
    try:
        return ask.decode(ask.ask(options, f"{ask.API}/{route}", timeout=TIMEOUT_SECONDS), kind)
    except Refusal:
        return None
