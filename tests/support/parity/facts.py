"""Turns what one play saw into facts: pairs of a path and a value, which another play has or lacks.

    statuses/<step>/settled/<field>           the value where the step ended; a step is named like "2-exit"
    statuses/<step>/passing/<field>           a value that was shown on the way
    statuses/<step>/order/<field>             [a, b]: that field showed a, and later b
    statuses/<step>/together/<field>+<field>  [a, b] in one status, which also holds the order of two fields
    statuses/<step>/while/<field>=<value>/... the details of a passing state
    statuses/<step>/outcome                   settled, skipped, or what was awaited in vain
    statuses/pulling/containers/<name>/<reason>  the message of a pull that is tried again and again
    events/<type>/<reason>/<field path, "Pod" or "Node">, and below it /message, /object and /source
    node/first/..., node/last/...             the Node before the pods, and at the end
    <any other aspect>/...                    what inspect_node found after the first step
    later/<aspect>/...                        and after the last; a Mismatch's path leaves that word out

A play that skips a passing state has fewer facts, but no others. So skipping cannot hide a state or an order
that the kubelet never shows.

A fact is given others. A play that lacks one of those says nothing about it, either way. So one difference is
reported once, and not again for all that follows from it.
"""

import itertools
import json
from collections import Counter
from typing import NamedTuple

from tests.support.parity import pod_view
from tests.support.parity.normalise import normalised

LATER = "later/"
_EVENT_BURST = 25  # of one type for one object; the kubelet's client drops the rest
_STEADY_IN_A_CRASH_LOOP = ("sandbox", "cgroup")  # the others show whichever run the look happens to catch
_API_SERVERS_OWN = "ipallocator-repair-controller"
_RETRIED_PULL = "waiting:ErrImagePull|ImagePullBackOff"
_ALSO_RELATED = [
    {"state"},  # of two containers
    *({"state", other} for other in ("phase", "podIP", "PodReadyToStartContainers", "Initialized")),
    {"ready", "Ready"},
    {"ContainersReady", "Ready"},
    {"observedGeneration", "PodResizeInProgress"},
    {"observedGeneration", "PodResizePending"},
]


class Fact(NamedTuple):
    path: str
    text: str  # the value, as JSON

    @property
    def value(self):
        return json.loads(self.text)


class Claim(NamedTuple):
    given: tuple[Fact, ...]
    is_news: bool  # False if another fact already says as much


def needs_samples(path):
    return path.removeprefix(LATER).startswith("routes/")


def fact(path, value):
    return Fact(path, json.dumps(value, sort_keys=True, ensure_ascii=False))


# By type of event. Without it, a play cannot testify that an event is absent.
NONE_DROPPED = {kind: fact(f"events/{kind}/complete", True) for kind in ("Normal", "Warning")}


class Facts(dict):
    """Fact -> Claim."""

    def add(self, path, value, given=(), is_news=True):
        new = fact(path, value)
        if new not in self or (is_news and not self[new].is_news):
            self[new] = Claim(tuple(given), is_news)
        return new

    def add_tree(self, path, tree, given=()):
        """What is missing whole is one fact, and not one for each of its leaves."""
        if not isinstance(tree, dict):
            self.add(path, tree, given)
            return
        parent = (*given[:1], self.add(path, {}, given)) if path else given
        for key, value in tree.items():
            self.add_tree(f"{path}/{key}" if path else key, value, parent)


def of_case(seen):
    facts, pods = Facts(), normalised([_with_relative_ids(pod) for pod in seen["pods"]])
    events, inspected = normalised(seen["events"]), normalised(seen["inspected"])
    _add_none_dropped(facts, events)
    before, course = {"pods": 0, "events": 0, "crashing": []}, ()
    for number, step in enumerate(seen["steps"]):
        versions = pods[max(before["pods"] - 1, 0) : step["pods"]]
        step = step | {"crashing": {*before["crashing"], *step["crashing"], *_never_starting(versions)}}
        course = _add_step(facts, f"statuses/{number}-{step['kind']}", step, before, versions, course)
        for event in events[before["events"] : step["events"]]:
            _add_event(facts, event, (*course, NONE_DROPPED[event["type"]]))
        if str(number) in inspected:
            for aspect, tree in inspected[str(number)].items():
                if aspect in _STEADY_IN_A_CRASH_LOOP or not step["crashing"]:
                    facts.add_tree(LATER * bool(number) + aspect, tree, course)
        before = step
    _add_pulls(facts, pods, course)
    return facts


def of_node(seen):
    facts, seen = Facts(), normalised(seen)
    for moment in ("first", "last"):
        facts.add_tree(f"node/{moment}", _node(seen[moment], moment))
    for event in seen["events"]:
        _add_event(facts, event, ())
    facts.add_tree("", seen["inspected"])
    return facts


def _node(node, moment):
    status, kept = dict(node["status"]), ("labels", "annotations", "finalizers")
    status["conditionOrder"] = [condition["type"] for condition in status["conditions"]]
    status["conditions"] = {condition["type"]: condition for condition in status["conditions"]}
    # Later on it lists what the cases have pulled, as of the agent's last look.
    images = {image["names"][-1]: image for image in status.pop("images", [])}
    status |= {"images": images} if moment == "first" else {}
    metadata = {key: node["metadata"][key] for key in kept if key in node["metadata"]}
    return {"metadata": metadata, "spec": node["spec"], "status": status}


def _add_none_dropped(facts, events):
    latest = {event["metadata"]["name"]: event for event in events}
    totals = Counter(event["type"] for event in latest.values() for _ in range(event.get("count", 1)))
    facts.update(
        {said: Claim((), False) for kind, said in NONE_DROPPED.items() if totals[kind] < _EVENT_BURST}
    )


def _add_event(facts, event, given):
    about = dict(event["involvedObject"])
    if event.get("reportingComponent") == _API_SERVERS_OWN:
        return
    path = f"events/{event['type']}/{event['reason']}/{about.pop('fieldPath', about['kind'])}"
    given = (*given, facts.add(path, True, given))
    about.pop("resourceVersion", None)
    facts.add(f"{path}/message", event.get("message", "").rstrip(), given)
    facts.add(f"{path}/object", about, given)
    source = {key: event.get(key) for key in ("source", "reportingComponent", "reportingInstance")}
    facts.add(f"{path}/source", source, given)


def _add_pulls(facts, pods, course):
    for pod in filter(None, pods):
        for name, container in pod_view.containers(pod).items():
            if (reason := container.details.get("reason")) in pod_view.PULL_RETRIES:
                path = f"statuses/pulling/containers/{name}/{reason}"
                shown = facts.add(path, True, course)
                facts.add(f"{path}/message", container.details.get("message", ""), (*course, shown))


def _add_step(facts, path, step, before, versions, earlier):
    """Returns the fact of the case's course so far: plays that have parted are not compared any further."""
    if "skipped" in step:
        outcome = f"skipped: {step['skipped'][0]}"
    else:
        outcome = f"still awaited: {step['unsettled']}" if "unsettled" in step else "settled"
    outlines = earlier[0].value if earlier else []
    earlier = (*earlier, facts.add(f"{path}/outcome", outcome, earlier))
    states = _states(versions, step, before) or [{}]
    first, last = states[0] if before["pods"] else {}, states[-1]
    outline = _outline(last)
    ends = [f"{field}={value}" for field, value in sorted(outline.items())]
    outlines.append(" ".join([outcome, *ends, f"after={step['kind']}"]))
    course = (facts.add(f"{path}/course", outlines, is_news=False),)
    for field, (value, details) in last.items():
        old, old_details = first.get(field, (None, {}))
        given = earlier if field in outline else course
        shown = facts.add(f"{path}/settled/{field}", value, given, is_news=value != old)
        for key, detail in details.items():
            is_news = (value, detail) != (old, old_details.get(key))
            facts.add(f"{path}/settled/{key}", detail, (*course, shown), is_news)
    _add_passing(facts, path, states, course)
    return course


def _outline(state):
    """What decides how a case goes on."""
    deciding = {field: value for field, (value, _) in state.items()}
    return {
        field: str(value).partition(":")[0]
        for field, value in deciding.items()
        if field in ("phase", "exists") or field.endswith(("/state", "/restartCount"))
    }


def _add_passing(facts, path, states, course):
    states = [state for state in states if state.get("exists") != (False, {})]
    fields = dict.fromkeys(field for state in states for field in state)
    rows = [{field: state.get(field, (None, {}))[0] for field in fields} for state in states]
    pairs = [pair for pair in itertools.combinations(sorted(fields), 2) if _are_related(*pair)]
    changing = {field for field in fields if any(row[field] != rows[0][field] for row in rows)}

    def shown(field, row):
        return fact(f"{path}/passing/{field}", row[field])

    for state, row in zip(states, rows, strict=True):
        settings = {}
        for pair in pairs:
            values = [row[field] for field in pair]
            is_news = changing.issuperset(pair) and values not in (
                [rows[i][f] for f in pair] for i in (0, -1)
            )
            given = (*course, *(shown(field, row) for field in pair))
            settings[frozenset(pair)] = facts.add(f"{path}/together/{'+'.join(pair)}", values, given, is_news)
        for field in fields:
            is_passing = row[field] not in (rows[0][field], rows[-1][field])
            facts.add(f"{path}/passing/{field}", row[field], course, is_passing)
            setting = settings.get(frozenset((field, _main_field(field))), shown(field, row))
            for key, detail in state.get(field, (None, {}))[1].items():
                is_news = not any(_has(states[i], field, row[field], key, detail) for i in (0, -1))
                where = f"{path}/while/{field}={row[field]}/{key.rpartition('/')[2]}"
                facts.add(where, detail, (*course, setting), is_news)
    for field, (sooner, later) in itertools.product(sorted(changing), itertools.combinations(rows, 2)):
        if sooner[field] != later[field]:
            is_news = sooner[field] != rows[0][field] and later[field] != rows[-1][field]
            given = (*course, shown(field, sooner), shown(field, later))
            facts.add(f"{path}/order/{field}", [sooner[field], later[field]], given, is_news)


def _has(state, field, value, key, detail):
    found, details = state.get(field, (None, {}))
    return found == value and details.get(key) == detail


def _main_field(field):
    return f"{field.rpartition('/')[0]}/state" if field.startswith("containers/") else "phase"


def _are_related(*pair):
    """Each field goes with its container's state or with the phase. All pairs would repeat each other."""
    names = {field.rpartition("/")[2] for field in pair}
    is_with_main = any(_main_field(field) in pair for field in pair if field != _main_field(field))
    return (is_with_main and "observedGeneration" not in names) or names in _ALSO_RELATED


def _states(versions, step, before):
    """For each version: field -> (its value, the details that go with it)."""
    known = pod_view.containers(versions[0]) if versions and versions[0] and before["pods"] else {}
    states = []
    for pod in versions:
        state = _pod_state(pod) if pod else {"exists": (False, {})}
        for name, container in pod_view.containers(pod).items() if pod else ():
            restarts = container.status.get("restartCount", 0)
            limit = known[name].status.get("restartCount", 0) + 2 if name in known else 2
            has_looped = (name in step["crashing"] and restarts >= limit) or name in _never_starting([pod])
            if name in before["crashing"] or has_looped:
                state[f"containers/{name}/state"] = "crashing", {}
            elif container.status:
                state |= _container_state(f"containers/{name}", container)
        states.append(state)
    return states


def _never_starting(versions):
    """Containers whose start has failed twice. A step may end at any point of that loop."""
    statuses = (each.status for pod in filter(None, versions) for each in pod_view.containers(pod).values())
    return {
        status["name"]
        for status in statuses
        if status.get("restartCount")
        and status.get("lastState", {}).get("terminated", {}).get("reason") == "StartError"
    }


def _pod_state(pod):
    status = {key: value for key, value in pod["status"].items() if key not in pod_view.SORTS.values()}
    conditions = status.pop("conditions", [])
    state = {
        "exists": (True, {}),
        "podIP": (status.pop("podIP", None), {"podIPs": status.pop("podIPs", None)}),
    }
    phase = status.pop("phase")
    status["conditionOrder"] = [condition["type"] for condition in conditions]
    for field in pod_view.SORTS.values():
        status[f"{field}Order"] = [one["name"] for one in pod["status"].get(field, [])] or None
    generation = status.pop("observedGeneration", None)
    state["phase"] = phase, dict.fromkeys(("reason", "message", "startTime", "hostIP", "resize")) | status
    state["observedGeneration"] = generation, {}
    for condition in conditions:
        path = f"conditions/{condition['type']}"
        rest = dict.fromkeys(("reason", "message", "observedGeneration")) | condition
        del rest["type"]
        state[path] = rest.pop("status"), {f"{path}/{key}": value for key, value in rest.items()}
    return state


def _container_state(path, container):
    status = dict.fromkeys(("containerID", "resources", "allocatedResources", "user", "volumeMounts"))
    status |= container.status
    del status["name"]
    state = {f"{path}/{key}": (status.pop(key, None), {}) for key in ("ready", "started", "restartCount")}
    for key in ("state", "lastState"):
        word, details = _run_state(status.pop(key, {}))
        state[f"{path}/{key}"] = word, {f"{path}/{key}/{name}": value for name, value in details.items()}
    state[f"{path}/state"][1].update({f"{path}/{key}": value for key, value in status.items()})
    return state


def _run_state(state):
    if not state:
        return None, {}
    ((kind, details),) = state.items()
    details = {"message": None} | details
    if details.get("reason") in pod_view.PULL_RETRIES:
        return _RETRIED_PULL, {}  # they take turns for ever; see _add_pulls
    words = [kind, *(details.pop(key) for key in ("reason", "exitCode") if key in details)]
    if "containerID" in details:
        details["run"] = details.pop("containerID")
    return ":".join(map(str, words)), details


def _with_relative_ids(pod):
    """An ended run's ID says only whether it is the container's present one."""
    if pod is None:
        return None
    pod = json.loads(json.dumps(pod))
    for container in pod_view.containers(pod).values():
        for key in ("state", "lastState"):
            ended = container.status.get(key, {}).get("terminated", {})
            if "containerID" in ended:
                is_present = ended["containerID"] == container.status.get("containerID")
                ended["containerID"] = "the present one" if is_present else "an earlier one"
    return pod
