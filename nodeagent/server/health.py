"""/healthz, in the kubelet's format."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from aiohttp import web

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Host

PATIENCE_SECONDS = 3.0
SHARED_SECONDS = 1.0


class RuntimeCheck:
    """Asks the runtime itself, since the view takes minutes to notice one that hangs."""

    def __init__(self, runtime: RuntimeReader, view: RuntimeView) -> None:
        self._runtime = runtime
        self._view = view
        self._lock = asyncio.Lock()
        self._fault = ""
        self._asked_at = -math.inf

    async def fault(self) -> str:
        """Empty if the runtime is well."""
        if self._view.error.value:
            return self._view.error.value
        now = asyncio.get_running_loop().time
        async with self._lock:
            if now() - self._asked_at > SHARED_SECONDS:
                self._fault = await self._ask()
                self._asked_at = now()
        return self._fault

    async def _ask(self) -> str:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                info = await self._runtime.info()
        except TimeoutError:
            return f"no answer within {PATIENCE_SECONDS:g} s"
        except RuntimeFailure as failure:
            return str(failure) or type(failure).__name__
        return "" if info.ready else "the runtime reports that it is not ready"


def health_routes(
    runtime: RuntimeReader,
    view: RuntimeView,
    host: Host,
    pod_loop_fault: Callable[[], str],
    root_dir_fault: Callable[[], str],
) -> list[web.RouteDef]:
    """A fault is empty while all is well."""

    async def ping() -> str:
        return ""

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
        "runtime": RuntimeCheck(runtime, view).fault,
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
