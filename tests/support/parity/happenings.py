"""The kinds of Happening, with their arguments. steering.py says how containers must be written for them.

To a pod (PodCase.happenings):

    exit          container, code           a steered container, of any sort, exits with that code (0 to 255)
    probe         container, probe, passes  its "readiness" or "liveness" probe fails, or passes again.
                                            A restart makes it pass again
    image         container, image          spec.containers or spec.initContainers gets another image
    resize        container, resources      {"requests": ..., "limits": ...}, merged in by the subresource
    patch         patch                     a strategic merge patch: labels, activeDeadlineSeconds...
    edit          resource, name, data      "configmaps" or "secrets": `data` is merged in, and null removes a
                                            key. A Secret's values are base64. A missing object is created
    evict                                   through the eviction subresource, as `kubectl drain` does
    overfill      container, path, bytes    writes a file there, to pass a limit on storage and be evicted
    delete        [grace]                   gracePeriodSeconds; 0 is a forced deletion
    kill_sandbox                            SIGKILL to the sandbox's process
    debug         container                 adds this ephemeral container; see `debug_container`

To the node (Batch.happenings):

    restart_agent    [signal]               "TERM", or "KILL"
    restart_runtime  [signal]               the same

A happening that does not apply (the container is not running, the pod is gone, the API server refuses the
change) is skipped, and that is part of what is compared. So any sequence is legal.

A case has settled when the agent has answered the happening and nothing more is under way. Keep that short:
grace periods of at most 5 s for containers that ignore SIGTERM, probes with periods of 1 to 3 s, and at most
two restarts of one container, since the second already waits 10 s. A container that waits for ever (no image,
no key, no volume) or that can never start is fine.
"""

from tests.support.parity import steering


def debug_container(name="debugger", target=None, image=steering.BUSYBOX):
    """As `kubectl debug --profile=general -it` makes it, but steered."""
    container = {
        "name": name,
        "image": image,
        "command": steering.command(),
        "stdin": True,
        "tty": True,
        "terminationMessagePolicy": "File",
        "securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}},
    }
    return container | ({"targetContainerName": target} if target else {})
