"""The command line, read as the kubelet reads it."""

from collections.abc import Iterator, Sequence
from typing import Any

from nodeagent.config.defaults import is_default
from nodeagent.config.fields import CURRENT_FLAGS, FIELDS, FLAGS, IDLE_FLAG
from nodeagent.config.flag_values import parse_flag_value
from nodeagent.config.spelling import did_you_mean, printable, quoted
from nodeagent.config.values import Assignment, Origin, Values
from nodeagent.model.problem import Problem, Refusal, UsageError

_SHORT = {"-v": "--v", "-h": "--help"}
_REMOVED = """
    --allow-privileged --alsologtostderr --azure-container-registry-config --cloud-config --cni-bin-dir
    --cni-conf-dir --container-runtime --docker-endpoint --dynamic-config-dir --image-pull-progress-deadline
    --iptables-drop-bit --iptables-masquerade-bit --keep-terminated-pod-volumes --log-dir --log-file
    --logtostderr --network-plugin --register-schedulable
    """


def split_arguments(argv: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Each flag with its text, and the words that belong to no flag. Raises UsageError."""
    flags: list[tuple[str, str]] = []
    words: list[str] = []
    arguments = iter(argv)
    for argument in arguments:
        if argument == "--":
            words.extend(arguments)
        elif argument.startswith("-") and argument != "-":
            flags.append(_flag_and_text(argument, arguments))
        else:
            words.append(argument)
    return flags, words


def parse_flags(argv: Sequence[str]) -> dict[str, Any]:
    """The value of each flag that was given, by its name."""
    flags, words = split_arguments(argv)
    if words:
        remedy = "A boolean flag takes its value after '=', as in --fail-swap-on=false."
        is_boolean = words[0].lower() in ("true", "false")
        raise UsageError(Problem(f"unexpected argument {quoted(words[0])}", remedy if is_boolean else ""))
    given: dict[str, Any] = {}
    for flag, text in flags:
        field = FLAGS[flag]
        try:
            given[flag] = parse_flag_value(field.type, text, given.get(flag))
        except ValueError as error:
            raise Refusal(Origin(flag).problem(field.path, str(error))) from None
    return {flag: value for flag, value in given.items() if value is not None}


def apply_flags(values: Values, given: dict[str, Any]) -> None:
    """A flag replaces its field whole, except that feature gates and --vmodule add to the files'."""
    for flag, value in given.items():
        field, origin = FLAGS[flag], Origin(flag)
        if isinstance(value, dict) and value:
            values.history.extend(Assignment((*field.path, key), value[key], origin) for key in value)
        else:
            values.history.append(Assignment(field.path, value, origin))
        if field.type == "gates":
            values.by_name[field.name] = values.get(field.name, {}) | value
            values.origins.update({field.path: origin} | {(*field.path, gate): origin for gate in value})
        elif field.type == "vmodule":
            values.put(field.name, values.get(field.name, []) + value, origin)
        else:
            values.put(field.name, value, origin)


def deprecation_warnings(given: dict[str, Any], from_files: Values) -> Iterator[Problem]:
    """Not for a flag that only repeats the default."""
    has_file = bool(given.get("--config"))
    for flag, value in given.items():
        field = FLAGS[flag]
        overridden = [from_files.get(field.name)] if from_files.chosen(field.name) else []
        repeats_default = all(is_default(field.name, each, has_file) for each in (value, *overridden))
        if flag not in (*CURRENT_FLAGS.split(), IDLE_FLAG) and not repeats_default:
            remedy = "Leave it out." if field.flag_only else f"Set {field.name} in a drop-in instead."
            yield Problem("the kubelet has deprecated this flag", remedy, flag)


def _flag_and_text(argument: str, rest: Iterator[str]) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    flag = name.replace("_", "-")
    if argument[:2] in _SHORT and not name[2:3].isalpha():
        flag, equals, text = _SHORT[argument[:2]], argument[2:], argument[2:].removeprefix("=")
    if flag not in FLAGS:
        raise UsageError(_unknown(name))
    if equals:
        return flag, text
    if FLAGS[flag].type in ("bool", "switch"):
        return flag, "true"
    following = next(rest, None)
    if following is None:
        raise UsageError(Problem("this flag needs a value", f"Write {flag}=VALUE.", flag))
    return flag, following


def _unknown(name: str) -> Problem:
    if name in _REMOVED.split():
        return Problem("this flag was removed from the kubelet before 1.34", "Leave it out.", name)
    field = FIELDS.get(name.lstrip("-"))
    if field and not field.flag:
        return Problem("unknown flag", f"Only a file can set {field.name}.", name)
    remedy = did_you_mean(field.flag if field else name, FLAGS, "'nodeagent --help' lists the flags.")
    return Problem("unknown flag", remedy, printable(name))
