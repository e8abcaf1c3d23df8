"""The counters of the resource managers, and whether both agents have the same."""

import re

_SERIES = r"\w+_manager_(?:pinning|admission)\w+_(?:total|count)|container_aligned\S+"


def manager_counters(text):
    """Those of a /metrics page that are not 0, without the prefix kubelet_."""
    found = re.findall(rf"(?m)^kubelet_({_SERIES}) (.*)", text)
    return {name: float(count) for name, count in found if float(count)}


def miscounted(outcomes, theirs, ours):
    """Leaves out what only the kubelet counts; see "Metrics" in docs/topology.md."""
    refusals = [each for each in outcomes if "reason" in each]
    if any(each["reason"].startswith("OutOf") or "number of devices" in each["message"] for each in refusals):
        return {}
    names = [name for name in theirs | ours if not (refusals and "uncore_cache" in name)]
    return {name: pair for name in names if len(set(pair := (theirs.get(name), ours.get(name)))) > 1}
