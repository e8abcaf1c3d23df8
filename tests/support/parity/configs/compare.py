"""Where what two agents made of a configuration differs."""

from tests.support.parity import differences
from tests.support.parity.case import Mismatch


def mismatches(kubelet, ours):
    """A refusal is reported with what was said, so that an entry of the list can be narrow."""
    if kubelet["outcome"] != ours["outcome"]:
        return [Mismatch("start", *(f"{seen['outcome']}: {seen['said']}" for seen in (kubelet, ours)))]
    aspects = ["listens", "answer", *(["configz"] if "configz" in kubelet else [])]
    return [found for name in aspects for found in _below(name, kubelet.get(name), ours.get(name))]


def unlisted(found, case):
    return [mismatch for mismatch in found if not differences.listed(mismatch, case)]


def _below(path, kubelet, ours):
    if isinstance(kubelet, dict) and isinstance(ours, dict):
        for key in sorted(kubelet.keys() | ours.keys()):
            if (key in kubelet) != (key in ours):
                yield Mismatch(f"{path}/{key}", kubelet.get(key), ours.get(key))
            else:
                yield from _below(f"{path}/{key}", kubelet[key], ours[key])
    elif kubelet != ours or isinstance(kubelet, bool) != isinstance(ours, bool):
        yield Mismatch(path, kubelet, ours)
