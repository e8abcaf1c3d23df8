"""Gives a pod the fields that are behind feature gates. The API server always has those on."""

GATES = ("ContainerRestartRules", "ContainerStopSignals", "EnvFiles", "HostnameOverride")

_ENV_FILE = r'# a comment\n  PLAIN = two words \r\nLONG=a \\\n  b\nQUOTED="x"\nPLAIN=again\nEMPTY=\n'
# A container that the agent stops meets the listed differences; their demos compare those.
_STOPPING = ("kill_sandbox", "probe", "image", "resize")


def add_fields(draft, dice, pod, happenings):
    """With dice of its own, and last, so that a case is the same but for these."""
    spec = pod["spec"]
    container = dice.choice(spec["containers"])
    if dice.chance(0.15) and not (spec.get("hostNetwork") or spec.get("setHostnameAsFQDN")):
        spec["hostnameOverride"] = dice.pick("other", "a.b.example", "o" * 62 + ".x")
    if dice.chance(0.3) and spec.get("os") == {"name": "linux"}:
        signal = dice.pick("SIGTERM", "SIGQUIT", "SIGRTMIN+3")  # containerd 2.1 sends none of them
        container["lifecycle"] = container.get("lifecycle", {}) | {"stopSignal": signal}
    if dice.chance(0.7):
        _env_file(draft, dice, spec, container)
    exits = [each.arguments for each in happenings if each.kind == "exit"]
    exiting = [each for each in spec["containers"] if any(e["container"] == each["name"] for e in exits)]
    # While only the API server knows a container's policy, it refuses the statuses of either agent.
    if draft.has_gate("ContainerRestartRules") and not any(each.kind in _STOPPING for each in happenings):
        for each in exiting:
            if "postStart" not in each.get("lifecycle", {}) and each["name"] in draft.steered:
                each |= _restart_rules(dice, [e["code"] for e in exits])


def _restart_rules(dice, codes):
    def rule():
        values = dice.few(sorted({0, 1, 42, *codes}))
        return {"action": "Restart", "exitCodes": {"operator": dice.pick("In", "NotIn"), "values": values}}

    policy = {"restartPolicy": dice.pick("Always", "OnFailure", "Never", "Never")}
    return policy | dice.some(0.7, restartPolicyRules=lambda: [rule() for _ in range(dice.pick(1, 1, 2))])


def _env_file(draft, dice, spec, container):
    writer = next(
        (each for each in spec.get("initContainers", ()) if each["name"] not in draft.steered), None
    )
    if writer is None:
        return
    spec["volumes"] = [*spec.get("volumes", ()), {"name": "env", "emptyDir": {}}]
    writer["volumeMounts"] = [*writer.get("volumeMounts", ()), {"name": "env", "mountPath": "/env"}]
    writer["command"][2] = f"printf '{_ENV_FILE}' >/env/file\n{writer['command'][2]}"
    for key in dice.few(("PLAIN", "LONG", "QUOTED", "EMPTY", "ABSENT"), 5):
        source = {"volumeName": "env", "path": "file", "key": key, "optional": key in ("EMPTY", "ABSENT")}
        container["env"] = [*container.get("env", ()), {"name": key, "valueFrom": {"fileKeyRef": source}}]
