"""Plays scenes on one side, a few at a time, and collects the events of each."""

import time
from collections import Counter, defaultdict

from nodeagent.testing import is_ready, wait_until
from nodeagent.testing.kube import DEFAULT

AT_ONCE = 16
PATIENCE = 120
LINGER = 2  # for an event that comes after the last one expected, and should not


def has_reasons(events, reasons):
    seen = Counter()
    for event in events:
        seen[event["reason"]] += event["count"]
    return Counter(reasons.split()) <= seen


def play(side, scenes, is_over, at_once=AT_ONCE):
    """Name -> its events, in order. A scene for which `is_over(name, events)` never holds is cut off."""
    cluster, waiting, ends, acted, results = side.cluster, list(scenes), {}, set(), {}

    def turn():
        while waiting and len(ends) < at_once:
            cluster.run_pod(scenes[name := waiting.pop(0)].pod)
            ends[name] = time.monotonic() + PATIENCE
        events = defaultdict(list)
        for event in cluster.get(f"{DEFAULT}/events")["items"]:
            events[event["involvedObject"]["name"]].append(event)
        for name in list(ends):
            path = f"{DEFAULT}/pods/{name}"
            if scenes[name].then and name not in acted:
                if has_reasons(events[name], "Started") and is_ready(cluster.get(path)):
                    acted.add(name)
                    scenes[name].then(side, path)
            elif is_over(name, events[name]):
                ends[name] = min(ends[name], time.monotonic() + LINGER)
            if time.monotonic() > ends[name]:
                del ends[name]
                results[name] = events[name]
                cluster.delete(path, gracePeriodSeconds=0)
                for event in events[name]:  # or each listing would be longer than the last
                    cluster.delete(f"{DEFAULT}/events/{event['metadata']['name']}")
        return not (waiting or ends)

    wait_until(turn, "the scenes to end", timeout=PATIENCE * len(scenes))
    return results
