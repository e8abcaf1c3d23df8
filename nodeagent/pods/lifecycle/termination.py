"""What a container had to say when it ended."""

from nodeagent.host.seam import Files
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle.situation import Instance
from nodeagent.pods.logs.files import log_tail
from nodeagent.pods.paths import PodPaths

# The kubelet's limits.
FILE_BYTES = 4096
POD_BYTES = 12 * 1024
LOG_LINES = 80
LOG_BYTES = 2048


def termination_message(files: Files, pod: Pod, paths: PodPaths, run: Instance) -> str:
    """The runtime's message, then the container's own. Blocks."""
    containers = {container.name: container for container in pod.spec.all_containers()}
    if run.name not in containers:
        return run.message
    text = _file_tail(files, paths.termination_message(run.name, run.attempt))
    if not text and run.exit_code != 0 and containers[run.name].termination_message_policy != "File":
        try:
            text = log_tail(files, paths.log(run.name, run.attempt), LOG_LINES, LOG_BYTES)
        except OSError as error:
            text = f"cannot read the container's log: {error.strerror}".encode()
    own = text[: POD_BYTES // len(containers)].decode(errors="replace")
    return ": ".join(filter(None, (run.message, own)))


def _file_tail(files: Files, path: str) -> bytes:
    try:
        with files.open(path) as file:
            file.seek(max(0, file.seek(0, 2) - FILE_BYTES))
            return file.read(FILE_BYTES)
    except OSError:
        return b""
