"""Which feature gates are on, and which may not be set."""

from collections.abc import Iterator, Mapping

from nodeagent.config import gate_names as names
from nodeagent.config.spelling import did_you_mean
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem


def enabled_gates(chosen: Mapping[str, bool]) -> frozenset[str]:
    state = _defaults()
    for group, members in (("AllAlpha", names.ALPHA), ("AllBeta", names.BETA_ON + names.BETA_OFF)):
        if group in chosen:
            state.update(dict.fromkeys(members.split(), chosen[group]))
    return frozenset(name for name, on in {**state, **chosen}.items() if on)


def check_gates(values: Values) -> Iterator[Problem]:
    defaults = _defaults()
    locked = (names.LOCKED_ON + names.LOCKED_OFF).split()
    for name, on in values.get("featureGates", {}).items():
        release = next((release for release, gone in names.REMOVED.items() if name in gone.split()), "")
        if release:
            message, remedy = f"this feature gate was removed in Kubernetes {release}", "Delete it."
        elif name not in defaults:
            message = "Kubernetes 1.34 has no such feature gate"
            remedy = did_you_mean(name, defaults, "Delete it.")
        elif name in locked and on != defaults[name]:
            message, remedy = f"this feature gate is locked to {str(not on).lower()} in 1.34", "Delete it."
        else:
            continue
        yield values.problem("featureGates", message, remedy, name)


def _defaults() -> dict[str, bool]:
    on = names.BETA_ON + names.OTHER_ON + names.LOCKED_ON
    off = names.ALPHA + names.BETA_OFF + names.OTHER_OFF + names.LOCKED_OFF
    return dict.fromkeys(on.split(), True) | dict.fromkeys(off.split(), False)
