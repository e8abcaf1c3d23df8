"""/healthz, in the kubelet's format."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Host

PATIENCE_SECONDS = 3.0
SHARED_SECONDS = 1.0  # anyone may ask, so one answer of the runtime's serves for so long


def health_routes(
    view: RuntimeView,
    host: Host,
    pod_loop_fault: Callable[[], str],
    root_dir_fault: Callable[[], str],
) -> list[web.RouteDef]:
    """A fault is empty while all is well."""

    async def ping() -> str:
        return ""

    async def runtime() -> str:
        fault, info = await view.liveness.check(SHARED_SECONDS), view.info.value
        return fault or ("" if info and info.ready else "the runtime reports that it is not ready")

    async def sync_loop() -> str:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await host.offload(int)
        except TimeoutError:
            return f"no thread has been free for disk work within {PATIENCE_SECONDS:g} s"
        return pod_loop_fault()

    async def root_dir() -> str:
        return root_dir_fault()

    checks: dict[str, Callable[[], Awaitable[str]]] = {
        "ping": ping,
        "runtime": runtime,
        "syncloop": sync_loop,
        "root-dir": root_dir,
    }

    async def healthz(request: web.Request) -> web.Response:
        only = request.match_info.get("check")
        if only and only not in checks:
            raise web.HTTPNotFound
        excluded = request.query.getall("exclude", ())
        faults = {name: await checks[name]() for name in ([only] if only else checks) if name not in excluded}
        lines = "".join(
            f"[-]{name} failed: {' '.join(fault.split())}\n" if fault else f"[+]{name} ok\n"
            for name, fault in faults.items()
        )
        lines += "".join(f"[+]{name} excluded: ok\n" for name in checks if name in excluded)
        if any(faults.values()):
            return web.Response(status=500, text=f"{lines}healthz check failed\n")
        return web.Response(text=f"{lines}healthz check passed\n" if "verbose" in request.query else "ok")

    return [web.get("/healthz", healthz), web.get("/healthz/{check}", healthz)]
