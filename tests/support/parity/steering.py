"""How a case's containers are told to exit or to fail a probe, and which images a lab has for them.

    {"name": "main", "image": BUSYBOX, "command": command(port=8080), "readinessProbe": http_probe(...)}

A steered container runs `command()`. It is told by files in its own /dev, which every container has to
itself and which is new at each restart, whatever its user and its root file system. So mount nothing
at /dev, and do not make SIGUSR1 its `stopSignal`.

The lab has the images of LOCAL_IMAGES. An image named `pulled(case, tag)` is in the lab's registry, and
belongs to that case alone. Any other name on `localhost/` or in that registry cannot be had.

A case is copied by replacing text, so that copies can share a lab: its name must occur in it only as its
name (as in a host path below /run/parity/<name>), and its ports on the host must be among HOST_PORTS,
which no other number in it may be.
"""

import signal

from nodeagent.lab.blueprint import BUSYBOX_IMAGE

BUSYBOX = BUSYBOX_IMAGE
# Name -> the image's user. All are busybox, with /bin as PATH and `sh` as command.
LOCAL_IMAGES = {
    BUSYBOX: "",
    "localhost/busybox:2": "",
    "localhost/numbered-user:1": "65534",
    "localhost/named-user:1": "nobody",
}
REGISTRY = "localhost:5000"
HOST_PORTS = range(21000, 29000)
PROBES = ("readiness", "liveness", "startup")

EXIT_SIGNAL = signal.SIGUSR1
EXIT_FILE = "/dev/parity-exit"
FAIL_FILE = "/dev/parity-fail-"  # and the kind of probe

_ANSWER = (
    "read m p v; while read l && [ ${#l} -gt 1 ]; do :; done; s=200; "
    f"[ -e {FAIL_FILE}${{p#/}} ] && s=500; "
    'printf "HTTP/1.0 $s X\\r\\nContent-Length: 0\\r\\n\\r\\n"'
)


def pulled(case_name, tag="1"):
    return f"{REGISTRY}/{case_name}:{tag}"


def command(first="", on_term=0, port=None):
    """Runs the shell commands `first`, and then waits at no cost.

    On SIGTERM it exits with `on_term`; None ignores that signal. With a `port`, which must be above 1023 and
    its own within the pod, it answers HTTP there: 200, or 500 on /<kind of probe> once told to fail that.
    """
    lines = [
        "trap '' TERM" if on_term is None else f"trap 'exit {on_term}' TERM",
        f"nc -ll -p {port} -e sh -c '{_ANSWER}' &" if port else "",
        first,
        f"trap 'read code <{EXIT_FILE}; exit $code' USR1",
        "while :; do sleep 86400 & wait $!; done",
    ]
    return ["sh", "-c", "\n".join(filter(None, lines))]


def exec_probe(kind, **fields):
    """Each run of it costs a `runc exec`, so prefer `http_probe` where the period is short."""
    return {"exec": {"command": ["test", "!", "-e", FAIL_FILE + kind]}} | fields


def http_probe(kind, port, **fields):
    """The first try may come before the server listens, unless there is an `initialDelaySeconds`."""
    return {"httpGet": {"path": f"/{kind}", "port": port}} | fields
