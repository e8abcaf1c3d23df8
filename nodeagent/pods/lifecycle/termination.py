"""What a container had to say when it ended."""

from posixpath import dirname

from nodeagent.host.seam import Files, Host
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle.state import Instance
from nodeagent.pods.logs.files import log_tail
from nodeagent.pods.paths import PodPaths

# The kubelet's limits.
FILE_BYTES = 4096
POD_BYTES = 12 * 1024
LOG_LINES = 80
LOG_BYTES = 2048


async def termination_message(host: Host, pod: Pod, paths: PodPaths, run: Instance) -> str:
    """The runtime's message, then the container's own."""
    containers = {container.name: container for container in pod.spec.every_container()}
    if run.name not in containers:
        return run.message
    path = paths.termination_message(run.name, run.attempt)
    try:
        text = await host.offload_at(dirname(path), _file_tail, host.files, path)
        if not text and run.exit_code != 0 and containers[run.name].termination_message_policy != "File":
            path = paths.log(run.name, run.attempt)
            text = await host.offload_at(dirname(path), log_tail, host.files, path, LOG_LINES, LOG_BYTES)
    except OSError as error:
        text = f"cannot read {path}: {error.strerror}".encode()
    whole = b": ".join(filter(None, (run.message.encode(), text)))
    return whole[: POD_BYTES // len(containers)].decode(errors="replace")


def _file_tail(files: Files, path: str) -> bytes:
    try:
        with files.open(path) as file:
            file.seek(max(0, file.seek(0, 2) - FILE_BYTES))
            return file.read(FILE_BYTES)
    except FileNotFoundError:
        return b""
