"""Mistakes that the API server accepts, and for which the node refuses a pod or keeps it waiting."""

from tests.support.parity import steering
from tests.support.parity.generate import objects, placement
from tests.support.parity.generate.objects import ABSENT


def spoil(draft, pod):
    spec = pod["spec"]
    container = draft.choice([*spec["containers"], *spec.get("initContainers", ())])
    draft.pick(_image, _variable, _volume, _volume, _security, _start, _refused, _refused)(
        draft, spec, container
    )


def _image(draft, spec, container):
    container |= draft.pick(
        {"image": "localhost/absent:1", "imagePullPolicy": "Never"},
        {"image": f"{steering.REGISTRY}/absent/{draft.name}:1", "imagePullPolicy": "IfNotPresent"},
        {"image": "localhost/Not Valid:1"},
    )


def _variable(draft, spec, container):
    field, make = draft.pick(("configMapKeyRef", objects.config_map), ("secretKeyRef", objects.secret))
    source = {field: {"name": draft.pick(make(draft), ABSENT), "key": ABSENT}}
    container["env"] = [*container.get("env", ()), {"name": "NEEDED", "valueFrom": source}]


def _volume(draft, spec, container):
    mount = {"name": "flawed", "mountPath": "/flawed"}
    source = draft.pick(
        lambda: {"configMap": {"name": ABSENT}},
        lambda: {"secret": {"secretName": ABSENT}},
        lambda: {"secret": {"secretName": objects.secret(draft), "items": [{"key": ABSENT, "path": "x"}]}},
        lambda: {"projected": {"sources": [{"configMap": {"name": ABSENT}}]}},
        lambda: {"persistentVolumeClaim": {"claimName": ABSENT}},
        lambda: {"hostPath": {"path": f"{draft.folder}/{ABSENT}", "type": draft.pick("File", "Directory")}},
        lambda: {"hostPath": {"path": f"{draft.folder}/file", "type": "BlockDevice"}},
        lambda: {"emptyDir": {}},
    )()
    if "emptyDir" in source:
        mount["subPathExpr"] = "$(UNKNOWN)"
    spec["volumes"] = [*spec.get("volumes", ()), {"name": "flawed"} | source]
    container["volumeMounts"] = [*container.get("volumeMounts", ()), mount]


def _security(draft, spec, container):
    container["securityContext"] = container.get("securityContext", {}) | draft.pick(
        {"runAsNonRoot": True, "runAsUser": 0},
        {"runAsNonRoot": True},
        {"seccompProfile": {"type": "Localhost", "localhostProfile": ABSENT}},
    )


def _start(draft, spec, container):
    """Under Never, so that it ends and does not loop."""
    spec["restartPolicy"] = "Never"
    for each in (*spec["containers"], *spec.get("initContainers", ())):
        each.pop("resizePolicy", None)
    main = spec["containers"][0]
    if draft.chance(0.5):
        main["command"] = ["/no/such/program"]
        del draft.steered[main["name"]]
    else:
        main["lifecycle"] = {"postStart": {"exec": {"command": ["sh", "-c", "sleep 1; echo no; exit 3"]}}}


def _refused(draft, spec, container):
    # A critical pod that does not fit would preempt those of other cases.
    for field in ("priority", "priorityClassName"):
        spec.pop(field, None)
    flaw = draft.pick("selector", "affinity", "sysctl", "room", "name")
    if flaw == "selector":
        spec["nodeSelector"] = {"example.com/absent": "x"}
    elif flaw == "affinity":
        spec["affinity"] = placement.affinity([{"matchExpressions": [draft.choice(placement.UNMET)]}])
    elif flaw == "sysctl" and not spec.get("hostIPC"):
        spec.setdefault("securityContext", {})["sysctls"] = [{"name": "kernel.shmmni", "value": "1024"}]
    elif flaw == "room":
        spec.pop("resources", None)
        container["resources"] = {"requests": {draft.pick("cpu", "memory", "ephemeral-storage"): "1P"}}
    else:
        spec |= {"hostname": "h" * 63, "subdomain": "sub", "setHostnameAsFQDN": True}
