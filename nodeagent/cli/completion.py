"""nodeagent completion: the scripts pass the command line back, and argcomplete asks the parsers.

argcomplete's own scripts are not used. They run `nodeagent` without arguments, and after a downgrade
that would start the agent.
"""

import argparse
import importlib
import itertools
import re
from collections.abc import Iterable, Iterator

import msgspec
from argcomplete.completers import ChoicesCompleter
from argcomplete.finders import CompletionFinder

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
_SAFE = re.compile(r"[\w./:@=+-]+", re.ASCII)  # bash puts a completion on the line unquoted


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nodeagent completion",
        description="Print a completion script. For this shell: source <(nodeagent completion bash)",
        allow_abbrev=False,
    )
    parser.add_argument("shell", choices=SCRIPTS)
    parser.add_argument("--line", help=argparse.SUPPRESS)
    return parser


def main(argv: list[str]) -> int:
    options = build_parser().parse_args(argv)
    if options.line is None:
        print(SCRIPTS[options.shell])
        return 0
    for each in sorted(filter(_SAFE.fullmatch, _candidates(options.line))):
        print(each)
    return 0


def _candidates(line: str) -> Iterator[str]:
    """None at all leaves the shell to offer files."""
    *before, word = re.split(r"\s+", line.lstrip())
    before = before[1:]
    if not before and not word.startswith("-"):
        return (command for command in COMMANDS if command.startswith(word))
    if "--" in before:
        parser, before = _with_kubelet_flags(argparse.ArgumentParser()), before[before.index("--") + 1 :]
    elif before[:1] == ["fleet"]:
        parser, before = _fleet_parser(before[1:])
    elif before and before[0] in COMMANDS:
        parser = _parser_of(before.pop(0))
    else:
        parser = _with_kubelet_flags(argparse.ArgumentParser())
    finder = CompletionFinder(
        parser, always_complete_options=False, default_completer=ChoicesCompleter(()), append_space=False
    )
    typed = " ".join([*before, word])
    lines = itertools.takewhile(bool, (finder.rl_complete(typed, state) for state in itertools.count()))
    return (word + whole.removeprefix(typed) for whole in lines if whole)


def _parser_of(command: str) -> argparse.ArgumentParser:
    """The command's own, with the arguments that it reads by hand and with the names that can follow."""
    module = importlib.import_module(f"nodeagent.cli.{command}")
    parser: argparse.ArgumentParser = module.build_parser()
    if command == "config":
        parser.add_argument("action", choices=module.ACTIONS)
        parser.add_argument("field", nargs="+")
    for action in parser._actions:
        vars(action)["completer"] = _COMPLETERS.get((command, action.dest))
        if action.nargs in ("?", "*"):  # argparse would count it as given, and empty, at the first option
            action.nargs = None if action.nargs == "?" else "+"
    return _with_kubelet_flags(parser) if command in _TAKE_KUBELET_FLAGS else parser


def _fleet_parser(words: list[str]) -> tuple[argparse.ArgumentParser, list[str]]:
    """With the words that are left for it."""
    from nodeagent.cli import fleet, fleet_orders

    if words and words[0] in fleet_orders.SUMMARIES:
        return fleet_orders.build_parser(words[0]), words[1:]
    parser = fleet.build_parser()
    parser.add_argument("command", choices=fleet_orders.SUMMARIES)
    return _with_kubelet_flags(parser), words


def _with_kubelet_flags(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    from nodeagent.config.fields import FLAGS  # late, as below: most completions need none of it

    for flag, field in FLAGS.items():
        if flag not in parser._option_string_actions:
            parser.add_argument(flag, action="store_true" if field.type in ("bool", "switch") else "store")
    return parser


def _fields(parsed_args: argparse.Namespace, **_: object) -> Iterable[str]:
    from nodeagent.config.fields import FIELDS

    return list(FIELDS) if parsed_args.action == "explain" else ()


def _signals(parsed_args: argparse.Namespace, **_: object) -> Iterable[str]:
    from nodeagent.pressure.signals import RESOURCES

    return list(RESOURCES) if parsed_args.action else ()


def _pods(prefix: str, parsed_args: argparse.Namespace, **_: object) -> list[str]:
    return _pod_names(_from_agent(parsed_args, "pods", PodsAnswer), prefix)


def _pod_names(answer: PodsAnswer | None, prefix: str) -> list[str]:
    pods = answer.pods if answer else ()
    return [f"{pod.namespace}/{pod.name}" if "/" in prefix else pod.name for pod in pods]


def _containers(parsed_args: argparse.Namespace, **_: object) -> list[str]:
    answer = _from_agent(parsed_args, "pods", PodsAnswer)
    wanted = (parsed_args.pod or "").rpartition("/")[2]
    pods = [pod for pod in answer.pods if pod.name.startswith(wanted)] if answer else []
    return [name for pod in pods for name in pod.container_names]


def _explainable(prefix: str, parsed_args: argparse.Namespace, **_: object) -> list[str]:
    names = _pod_names(answer := _from_agent(parsed_args, "pods", PodsAnswer), prefix)
    if answer:
        names.append(f"node/{answer.node}" if "/" in prefix else "node")
        names += [each.file.rpartition("/")[2] for each in answer.manifests if each.rejected]
    if images := _from_agent(parsed_args, "images", _Images):
        names += [name for image in images.images for name in image.names if "@" not in name or "@" in prefix]
    return names


_COMPLETERS = {  # by command and argument
    ("config", "field"): _fields,
    ("events", "object"): _pods,
    ("logs", "container"): _containers,
    ("logs", "pod"): _pods,
    ("pressure", "words"): _signals,
    ("retry", "pod"): _pods,
    ("why", "name"): _explainable,
}


class _Image(msgspec.Struct):
    names: list[str]


class _Images(msgspec.Struct):
    images: list[_Image]


def _from_agent(options: argparse.Namespace, route: str, kind: type[ask.T]) -> ask.T | None:
    """The one that the line names, if it names one."""
    try:
        return ask.decode(ask.ask(options, f"{ask.API}/{route}", timeout=TIMEOUT_SECONDS), kind)
    except Refusal:
        return None
