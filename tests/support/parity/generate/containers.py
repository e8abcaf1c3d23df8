"""A pod's containers: what they run, their ports, probes and hooks."""

from nodeagent.lab.blueprint import NODE_IP
from tests.support.parity import steering
from tests.support.parity.generate import environment, security, volumes

_OUTPUT = (
    "echo started",
    "echo failing >&2",
    "seq 5",
    "printf 'tab\\there \\342\\230\\203\\n\\nlast\\n'",
    "head -c 40000 /dev/zero | tr '\\0' x; echo",
)
_CLOSED_PORT = 9  # nothing listens there, in the pod or on the lab's node


def lists(draft):
    names = ("main", "second", "x" * 63)[: draft.pick(1, 1, 1, 2, 2, 3)]
    drawn = {"containers": [_lasting(draft, name) for name in names]}
    if draft.wants(0.3):
        drawn["initContainers"] = [_init(draft, f"init-{n}") for n in range(draft.pick(1, 1, 2))]
    return drawn


def _init(draft, name):
    if draft.chance(0.4):
        return _lasting(draft, name) | {"restartPolicy": "Always"}
    container = _base(draft, name)
    if draft.chance(0.2):
        draft.steered[name] = []
        return container | {"command": steering.command(_first(draft, container))}
    return container | {"command": ["sh", "-c", f"{_first(draft, container)}\nexit 0"]}


def _lasting(draft, name):
    container = _base(draft, name)
    port = _port(draft, 8080 + len(draft.steered)) if draft.wants(0.4) else None
    draft.steered[name] = []
    is_quick = draft.spec["terminationGracePeriodSeconds"] <= 5
    on_term = draft.pick(0, 0, 0, 1, 143, None if is_quick else 0)
    container["command"] = steering.command(_first(draft, container), on_term, port)
    if port:
        container["ports"] = _ports(draft, port, name)
    for kind in steering.PROBES:
        if draft.wants(0.45 if port else 0.08):
            container[f"{kind}Probe"] = _probe(draft, container, kind)
    if hooks := draft.maybe(0.1, postStart=lambda: _hook(draft), preStop=lambda: _hook(draft, container)):
        container["lifecycle"] = hooks
    return container | draft.maybe(0.15, resizePolicy=lambda: _resize_policy(draft))


def _base(draft, name):
    container = {"name": name} | _image(draft)
    container |= draft.maybe(0.4, securityContext=lambda: security.of_container(draft))
    container |= draft.maybe(0.5, env=lambda: environment.variables(draft))
    container |= draft.maybe(
        0.15,
        args=lambda: draft.few(environment.TEXTS),
        envFrom=lambda: environment.sources(draft),
        workingDir=("/tmp", "/made/on/demand", "/"),
        terminationMessagePath=("/tmp/last-words", "/dev/other-log", "/var/run/a b"),
        terminationMessagePolicy=("File", "FallbackToLogsOnError", "FallbackToLogsOnError"),
    )
    container |= draft.maybe(0.08, stdin=True, stdinOnce=True, tty=True)
    volumes.mount(draft, container)
    return container


def _image(draft):
    if draft.wants(0.12):
        image = steering.pulled(draft.name, draft.pick("1", "latest"))
        return {"image": image} | draft.some(0.5, imagePullPolicy=("Always", "IfNotPresent"))
    image = draft.choice(list(steering.LOCAL_IMAGES)) if draft.wants(0.3) else steering.BUSYBOX
    return {"image": image} | draft.maybe(0.2, imagePullPolicy=("Never", "IfNotPresent"))


def _first(draft, container):
    path = container.get("terminationMessagePath", "/dev/termination-log")
    last_words = draft.pick("echo last words", "seq 2000")
    return "\n".join(draft.some(0.6, log=_OUTPUT).values()) + f"\n{last_words} >'{path}'" * draft.wants(0.2)


def _port(draft, own):
    return next(draft.host_ports) if draft.spec.get("hostNetwork") else own


def _ports(draft, served, container_name):
    ports = [{"containerPort": served, "name": f"http-{container_name[:6].replace('-', '')}"}]
    if draft.chance(0.5):
        other = {"containerPort": _port(draft, draft.pick(1, 53, 65535, served))}
        other |= draft.some(0.6, protocol=("TCP", "UDP", "UDP", "SCTP"))
        if draft.spec.get("hostNetwork"):
            other |= draft.some(0.5, hostPort=other["containerPort"])
        elif other.get("protocol") != "SCTP" and draft.chance(0.5):
            other |= {"hostPort": next(draft.host_ports)} | draft.some(0.5, hostIP=(NODE_IP, "0.0.0.0"))
        ports.append(other)
    return ports


def _probe(draft, container, kind):
    """It passes until it is told to fail, even on a slow machine; or it is for readiness and never does."""
    timing = {"initialDelaySeconds": draft.pick(2, 3), "periodSeconds": draft.pick(2, 3), "timeoutSeconds": 5}
    if kind == "readiness":
        timing |= draft.some(0.4, successThreshold=(1, 2), failureThreshold=(1, 2))
    else:
        timing |= {"failureThreshold": 30 if kind == "startup" else draft.pick(2, 3)}
        timing |= draft.some(0.3, terminationGracePeriodSeconds=(1, 4), successThreshold=1)
    if kind == "readiness" and draft.chance(0.12):
        return timing | draft.pick(
            {"grpc": {"port": _CLOSED_PORT} | draft.some(0.5, service="health")},
            {"httpGet": {"port": _CLOSED_PORT, "scheme": "HTTPS"}},
            {"tcpSocket": {"port": _CLOSED_PORT}},
        )
    if "ports" in container and draft.chance(0.2):
        return timing | {"tcpSocket": _address(draft, container)}
    draft.steered[container["name"]].append(kind)
    if "ports" not in container:
        return steering.exec_probe(kind, **timing | {"periodSeconds": 3})
    return timing | {"httpGet": _request(draft, container, f"/{kind}")}


def _address(draft, container):
    served = container["ports"][0]
    on_node = draft.some(0.6, host=("127.0.0.1", NODE_IP)) if draft.spec.get("hostNetwork") else {}
    return {"port": draft.pick(served["containerPort"], served["name"])} | on_node


def _request(draft, container, path):
    headers = [{"name": "X-Probe", "value": "a b"}, {"name": "Host", "value": "example.com"}]
    extras = draft.some(0.3, scheme="HTTP", httpHeaders=lambda: draft.few(headers))
    return {"path": path} | _address(draft, container) | extras


def _hook(draft, serving=()):
    if "ports" in serving and draft.chance(0.5):
        return {"httpGet": _request(draft, serving, "/stopping")}
    seconds = min(draft.pick(0, 1), draft.spec["terminationGracePeriodSeconds"])
    return draft.pick({"exec": {"command": ["true"]}}, {"sleep": {"seconds": seconds}})


def _resize_policy(draft):
    may_restart = draft.spec.get("restartPolicy") != "Never"
    policies = ("NotRequired", "RestartContainer") if may_restart else ("NotRequired",)
    return [
        {"resourceName": n, "restartPolicy": draft.choice(policies)} for n in draft.few(("cpu", "memory"))
    ]


def ephemeral(draft, name):
    """What an ephemeral container may have besides a command."""
    container = {"name": name} | draft.some(
        0.3, env=lambda: environment.variables(draft), securityContext=lambda: security.of_container(draft)
    )
    volumes.mount(draft, container, sub_paths=False)
    return container
