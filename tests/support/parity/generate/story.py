"""What happens to a pod, and to the node. happenings.py has the kinds."""

from tests.support.parity import happenings, steering
from tests.support.parity.case import Happening
from tests.support.parity.generate import containers, objects, resources

_MOST = 3
_MOST_RESTARTS = 2  # the next would wait 20 s


def of_node(dice):
    kinds = [kind for kind in ("restart_agent", "restart_runtime") if dice.chance(0.25)]
    steps = dice.sample(range(_MOST), len(kinds))
    return {
        n: Happening(kind, {"signal": dice.pick("TERM", "KILL")})
        for n, kind in zip(steps, kinds, strict=True)
    }


def of_pod(draft, pod):
    spec, story, restarts = pod["spec"], [], 0
    for container in spec.get("initContainers", ()):
        if container["name"] in draft.steered and "restartPolicy" not in container:
            story += [_exit(container, code) for code in draft.pick([0], [0], [1, 0])]
            restarts += story[0].arguments["code"]
    wanted, has_ending = draft.pick(0, 1, 2, 2, _MOST, _MOST), draft.chance(0.35)
    while len(story) < wanted - has_ending:
        kind = draft.choices(list(_KINDS), list(_KINDS.values()))[0]
        if restarts < _MOST_RESTARTS or kind not in _RESTARTING:
            drawn = kind(draft, spec, draft.choice(_lasting(spec)), len(story))
            story += drawn
            restarts += bool(drawn) and kind in _RESTARTING
    return [*story[:_MOST], _ending(draft)][:_MOST] if has_ending else story[:_MOST]


def _lasting(spec):
    return [
        *spec["containers"],
        *(each for each in spec.get("initContainers", ()) if "restartPolicy" in each),
    ]


def _exit(container, code):
    return Happening("exit", {"container": container["name"], "code": code})


def _exits(draft, spec, container, step):
    code = draft.pick(0, 0, 1, 137, 255, draft.randrange(256))
    return [_exit(container, code)] if container["name"] in draft.steered else []


def _probe_flips(draft, spec, container, step):
    probes = [(name, kind) for name, kinds in draft.steered.items() for kind in kinds if kind != "startup"]
    if not probes:
        return []
    name, kind = draft.choice(probes)
    outcomes = (False, True) if kind == "readiness" and draft.chance(0.6) else (False,)
    return [Happening("probe", {"container": name, "probe": kind, "passes": each}) for each in outcomes]


def _new_image(draft, spec, container, step):
    is_pulled = container["image"].startswith(steering.REGISTRY)
    image = steering.pulled(draft.name, "2") if is_pulled else "localhost/busybox:2"
    return [Happening("image", {"container": container["name"], "image": image})]


def _resize(draft, spec, container, step):
    """It keeps the pod's QoS class, or the API server would refuse."""
    had = container.get("resources", {})
    limits = had.get("limits", {})
    if limits.get("cpu") == f"{resources.GUARANTEED_MILLICORES}m":
        new = dict.fromkeys(("requests", "limits"), draft.pick({"cpu": "90m"}, {"memory": "60Mi"}))
    elif had and "resources" not in spec:
        options = [{"requests": {"cpu": resources.small_request(draft)}}, {"requests": {"memory": "20Mi"}}]
        options += [{"limits": {"cpu": draft.choice(resources.CPU_LIMITS)}}] * ("cpu" in limits)
        options += [{"limits": {"memory": draft.choice(resources.MEMORY_LIMITS)}}] * ("memory" in limits)
        options += [{"requests": {"cpu": "5000"}}] * ("cpu" not in limits)  # more than any node has
        new = draft.choice(options)
    else:
        return []
    return [Happening("resize", {"container": container["name"], "resources": new})]


def _relabel(draft, spec, container, step):
    metadata = draft.pick({"labels": {"app": "changed"}}, {"annotations": {"note": None, "added": "a\nb"}})
    return [Happening("patch", {"patch": {"metadata": metadata}})]


def _edit(draft, spec, container, step):
    editable = [o for o in draft.objects if objects.KEYS[0] in o.get("data", ()) and not o.get("immutable")]
    if not editable:
        return []
    target = draft.choice(editable)
    text = objects.encoded(f"edit {step}") if target["kind"] == "Secret" else f"edit {step}"
    data = draft.pick({"plain": text}, {"added": text, "app.conf": text}, {"EMPTY": None})
    resource, name = f"{target['kind'].lower()}s", target["metadata"]["name"]
    return [Happening("edit", {"resource": resource, "name": name, "data": data})]


def _overfill(draft, spec, container, step):
    if container.get("resources", {}).get("limits", {}).get("ephemeral-storage") != "2Mi":
        return []
    return [Happening("overfill", {"container": container["name"], "path": "/tmp/filler", "bytes": 8 << 20})]


def _kill_sandbox(draft, spec, container, step):
    return [Happening("kill_sandbox")]


def _debug(draft, spec, container, step):
    name = f"debugger-{step}"
    added = happenings.debug_container(name, draft.pick(None, container["name"]))
    return [Happening("debug", {"container": added | containers.ephemeral(draft, name)})]


def _ending(draft):
    return draft.pick(
        Happening("delete"),
        Happening("delete", {"grace": draft.pick(1, 2)}),
        Happening("delete", {"grace": 0}),
        Happening("evict"),
        Happening("patch", {"patch": {"spec": {"activeDeadlineSeconds": 1}}}),
    )


# With their weights. Many do not apply to a given pod, and then another is drawn.
_KINDS = {
    _exits: 4,
    _probe_flips: 5,
    _new_image: 1.5,
    _resize: 3,
    _relabel: 1,
    _edit: 3,
    _overfill: 4,
    _kill_sandbox: 1,
    _debug: 1.5,
}
_RESTARTING = (_exits, _probe_flips, _new_image, _kill_sandbox)
