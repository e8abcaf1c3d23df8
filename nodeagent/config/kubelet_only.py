"""Where a real kubelet's verdict differs from the agent's: what `config --offline` goes by."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from nodeagent.config.decode import match_key
from nodeagent.config.fields import OWN_FLAGS
from nodeagent.config.rules.limits import conflict
from nodeagent.config.rules.tolerated import find_tolerated
from nodeagent.config.sources import File
from nodeagent.config.spelling import quoted
from nodeagent.config.values import Values
from nodeagent.config.warnings import WarningName
from nodeagent.model.problem import NamedWarning, Problem, UsageError

_OWN_KEY = "nodeagent"
_MOST_PODS = 65535  # whatever userNamespaces.idsPerPod says, which kubelet 1.34 does not apply
_STRATEGIES = ("Get", "Cache", "Watch")
_SHIFTS = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_POWERS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def refuse_own_flags(given: Iterable[str]) -> None:
    remedy = "Leave it out, or leave out --offline."
    message = "this flag is nodeagent's own, and a kubelet refuses it"
    if problems := [Problem(message, remedy, flag) for flag in given if flag in OWN_FLAGS]:
        raise UsageError(*problems)


def without_own_settings(file: File, warnings: list[NamedWarning]) -> File:
    """Adds to `warnings` if the file has any."""
    content = dict(file.document.value)
    for key in [key for key in content if match_key(key, [_OWN_KEY])]:
        del content[key]
        message = "these are nodeagent's own settings, which a kubelet ignores"
        remedy = "Remove them, unless nodeagent reads this file too."
        warnings.append(WarningName.NODEAGENT_ONLY.of(file.origin((key,)).problem((key,), message, remedy)))
    return replace(file, document=replace(file.document, value=content))


def find_kubelet_faults(values: Values) -> Iterator[Problem]:
    """What passes the agent's rules, and stops any kubelet in a cluster."""
    yield from find_tolerated(values)
    if not values["--root-dir"].startswith("/"):
        yield values.problem("--root-dir", "a kubelet needs an absolute path here")
    if not _is_int64_in_go(size := values["containerLogMaxSize"]):
        remedy = "Write a whole number and a unit, such as 1536Mi."
        yield values.problem("containerLogMaxSize", f"a kubelet cannot use {quoted(size)} here", remedy)
    if (strategy := values[name := "configMapAndSecretChangeDetectionStrategy"]) not in _STRATEGIES:
        yield values.problem(name, f"{quoted(strategy)} is not supported", f"Use: {', '.join(_STRATEGIES)}.")
    if values["maxPods"] > _MOST_PODS:
        yield values.problem("maxPods", f"a kubelet has user IDs for at most {_MOST_PODS} pods", "Lower it.")
    if values["enableServer"] and values["port"] == values.get("readOnlyPort"):
        yield conflict(values, "port", "must differ from", "readOnlyPort")


def _is_int64_in_go(quantity: str) -> bool:
    """Quantity.AsInt64, which goes by the spelling: it takes 1536Mi and 1.5G, but not 1.5Gi."""
    whole, fraction, unit = re.findall(r"[-+]?0*([0-9]*)\.?([0-9]*)(.*)", quantity)[0]
    whole = whole or "0"
    if unit in _SHIFTS:
        return not fraction and len(whole) + _SHIFTS[unit] * 3 // 10 < 15
    power = _POWERS[unit] if unit in _POWERS else int(unit[1:])
    digits, scale = whole + fraction, power - len(fraction)
    return len(digits) <= 18 and 0 <= scale <= 18 and bool(int(digits) * 10**scale < 2**63)
