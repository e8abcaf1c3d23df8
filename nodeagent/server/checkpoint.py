"""/checkpoint/: the runtime writes a running container's memory and files into an archive."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime

from aiohttp import web

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import Runtime
from nodeagent.host.clock import Clock
from nodeagent.model.causes import rpc_error
from nodeagent.model.pod_view import PodView
from nodeagent.server.handling import find_pod, json_response


def checkpoint_routes(
    pods: Callable[[], Sequence[PodView]], runtime: Runtime, settings: Settings, clock: Clock
) -> list[web.RouteDef]:
    """The answers are the kubelet's, with its 404 for a bad timeout."""

    async def checkpoint(request: web.Request) -> web.Response:
        if "ContainerCheckpoint" not in settings.gates:  # a fleet's nodes all have the same routes
            raise web.HTTPNotFound(text="404 page not found\n")
        namespace, pod, name = (request.match_info[key] for key in ("namespace", "pod", "container"))
        try:
            view = find_pod(pods(), request.match_info)
        except web.HTTPNotFound:
            raise web.HTTPNotFound(text="pod does not exist") from None
        if all(container.name != name for container in view.pod.spec.every_container()):
            raise web.HTTPNotFound(text=f"container {name} does not exist")
        timeout = _timeout(request)

        def failed(cause: str) -> web.Response:
            return web.Response(
                status=500, text=f"checkpointing of {namespace}/{pod}/{name} failed ({cause})"
            )

        status = next((each for each in view.status.all_containers() if each.name == name), None)
        if status is None or not status.state.running:
            return failed(f"container {name} not found")
        if timeout < 0:
            return failed("CheckpointContainer requires the timeout value to be > 0")
        archive = f"{settings.root_dir}/checkpoints/checkpoint-{pod}_{namespace}-{name}-{_local(clock)}.tar"
        try:
            await runtime.checkpoint_container(status.container_id.rpartition("://")[2], archive, timeout)
        except RuntimeFailure as failure:
            return failed(rpc_error(failure.code, str(failure)))
        return json_response({"items": [archive]})

    return [web.post("/checkpoint/{namespace}/{pod}/{container}", checkpoint)]


def _timeout(request: web.Request) -> int:
    text = request.query.getall("timeout", ["0"])[-1]
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        raise web.HTTPNotFound(text="cannot parse value of timeout parameter")
    return int(text)


def _local(clock: Clock) -> str:
    return datetime.fromtimestamp(int(clock.wall())).astimezone().isoformat().replace("+00:00", "Z")
