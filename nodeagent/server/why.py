"""/nodeagent/v1/why: gathers the facts that an explanation is made from.

The code that explains is loaded at the first question.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from aiohttp import web
from msgspec import structs

from nodeagent.config.load import Config
from nodeagent.config.spelling import printable, quoted
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.view import RuntimeView
from nodeagent.explain.explanation import Explanation
from nodeagent.explain.facts import Facts, NodeState
from nodeagent.explain.names import THE_NODE, AmbiguousName, NamedThing, UnknownName, choose
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.collector import ImageCollector
from nodeagent.journal import Journal
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.model.problem import Problem
from nodeagent.model.volume import VolumeReport
from nodeagent.pods.lifecycle.state import PodState
from nodeagent.pods.logs.files import log_tail
from nodeagent.pods.manifests.selection import ManifestReport
from nodeagent.pods.paths import PodPaths
from nodeagent.server.answers import API, NODE_HEADER
from nodeagent.server.handling import json_response
from nodeagent.waiting import Live

if TYPE_CHECKING:
    from nodeagent.explain.subjects import Topic
    from nodeagent.explain.troubled_pods import TroubledPod

LOG_LINES, LOG_BYTES, LINE_LENGTH = 5, 16 << 10, 300
MAX_NAME = 1024
PATIENCE_SECONDS = 10
LOG_PATIENCE_SECONDS = 5

Renewal = Callable[[], Awaitable[None]]


class Explainer:
    def __init__(
        self,
        config: Live[Config],
        pods: Callable[[], Sequence[PodView]],
        state_of: Callable[[str], PodState | None],
        manifests: Callable[[], Sequence[ManifestReport]],
        pressure: Live[dict[str, ThresholdCrossed]],
        volumes: Callable[[], Sequence[VolumeReport]],
        problems: Callable[[], Iterable[Problem]],
        renew_problems: Renewal | None,
        node_state: Callable[[], Awaitable[NodeState]],
        view: RuntimeView,
        images: ImageCollector,
        journal: Journal,
        host: Host,
        clock: Clock,
    ) -> None:
        self._config, self._pods, self._state_of, self._manifests = config, pods, state_of, manifests
        self._pressure, self._view, self._images, self._journal = pressure, view, images, journal
        self._volumes, self._host, self._clock = volumes, host, clock
        self._problems, self._renew_problems, self._node_state = problems, renew_problems, node_state
        self._started_at = clock.wall()

    async def explain(self, name: str = THE_NODE, is_asked_by_name: bool = False) -> Explanation:
        """Raises the HTTP error that says why it cannot."""
        from nodeagent.explain import subjects

        chosen, facts = await self._find(name, may_be_the_node=True)
        if chosen.thing.kind == "Node":
            node, facts = await asyncio.gather(self._node_state(), self._facts_with_images())
            facts = structs.replace(facts, node=node)
        elif (pod := chosen.thing.pod) and (now := facts.states.get(pod.uid)):
            facts = structs.replace(facts, logs=await self._logs(pod, now))
        return subjects.explain(chosen, structs.replace(facts, is_asked_by_name=is_asked_by_name))

    async def own_pod(self, name: str) -> tuple[Pod, Explanation]:
        """As `explain`, without its logs, for a name that must be that of a pod which this agent runs."""
        from nodeagent.explain import subjects

        chosen, facts = await self._find(name, may_be_the_node=False)
        answer = subjects.explain(chosen, facts)
        if chosen.thing.pod is None:
            text = f"{answer.kind.lower()} {answer.name} is not a pod that this agent runs."
            raise web.HTTPConflict(text=_lines(text, answer.summary))
        return chosen.thing.pod, answer

    async def catch_up(self) -> None:
        """So that nothing is blamed which is over, or which a runtime said before it fell silent."""
        renewals = [self._renew_problems()] if self._renew_problems else []
        await asyncio.gather(self._view.liveness.check(), *renewals)

    def unready_pods(self) -> list["TroubledPod"]:
        """Worst first. Call `catch_up` before."""
        from nodeagent.explain.troubled_pods import is_unready, troubled_pods

        views = list(filter(is_unready, self._pods()))
        return troubled_pods(views, self._facts()) if views else []

    async def _find(self, name: str, may_be_the_node: bool) -> tuple[NamedThing["Topic"], Facts]:
        from nodeagent.explain import subjects

        await self.catch_up()
        facts = self._facts()
        node = [subjects.the_node(facts)] if may_be_the_node else []
        try:
            try:
                return choose(name, [*subjects.present(facts), *node]), facts
            except UnknownName:  # only now, since listing images can be slow
                facts = await self._facts_with_images()
                return choose(name, [*subjects.present(facts), *node, *subjects.others(facts)]), facts
        except AmbiguousName as several:
            raise web.HTTPConflict(text=f"{quoted(name)} is ambiguous. {several.hint}\n") from None
        except UnknownName as unknown:
            notes = subjects.what_is_not_known(facts)
            if facts.images is None:
                text = f"cannot tell what {quoted(name)} is: the runtime does not answer. {unknown.hint}"
                raise web.HTTPServiceUnavailable(text=_lines(text, facts.images_error, *notes)) from None
            text = f"no pod, manifest or image is called {quoted(name)}. {unknown.hint}"
            raise web.HTTPNotFound(text=_lines(text, *notes)) from None

    def _facts(self) -> Facts:
        pods, listing = self._pods(), self._view.listing.value
        return Facts(
            wall=self._clock.wall(),
            monotonic=self._clock.monotonic(),
            started_at=self._started_at,
            config=self._config.value,
            pods=pods,
            states={view.pod.uid: now for view in pods if (now := self._state_of(view.pod.uid))},
            listed=listing.pods if listing else {},
            manifests=self._manifests(),
            events=self._journal.events(),
            pressure=self._pressure.value,
            runtime_error=self._view.liveness.fault.value,
            runtime=self._view.info.value,
            problems=list(self._problems()),
            volumes=self._volumes(),
        )

    async def _facts_with_images(self) -> Facts:
        if fault := self._view.liveness.fault.value:
            return structs.replace(self._facts(), images_error=fault)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                report = await self._images.report()
        except (RuntimeFailure, OSError) as error:
            await self._view.liveness.check()
            return structs.replace(self._facts(), images_error=str(error) or "no answer in time")
        return structs.replace(self._facts(), images=report)

    async def _logs(self, pod: Pod, now: PodState) -> dict[str, tuple[str, ...]]:
        """The last lines of its recent runs. A hung disk must not keep the rest from being explained."""
        paths = PodPaths.of(self._config.value.settings, pod.metadata)
        logs = {
            run.id: paths.log(run.name, run.attempt) for runs in now.instances.values() for run in runs[:3]
        }

        def read() -> dict[str, tuple[str, ...]]:
            return {run: lines for run, path in logs.items() if (lines := self._last_lines(path)) is not None}

        try:
            async with asyncio.timeout(LOG_PATIENCE_SECONDS):
                return await self._host.offload_at(f"{paths.logs}/*", read)
        except OSError as error:
            return dict.fromkeys(logs, _unreadable(paths.logs, error))

    def _last_lines(self, path: str) -> tuple[str, ...] | None:
        try:
            tail = log_tail(self._host.files, path, LOG_LINES, LOG_BYTES)
        except FileNotFoundError:
            return None
        except OSError as error:
            return _unreadable(path, error)
        lines = tail.decode(errors="replace").splitlines()[-LOG_LINES:]
        return tuple(_shortened(line) for line in lines if line.strip())


def _unreadable(path: str, error: OSError) -> tuple[str, ...]:
    return (f"(nodeagent cannot read {path}: {error.strerror or 'no answer in time'})",)


def _lines(*texts: str) -> str:
    return "".join(f"{printable(text.strip())}\n" for text in texts)


def _shortened(line: str) -> str:
    return line if len(line) <= LINE_LENGTH else f"{line[:LINE_LENGTH]}..."


def asked_name(request: web.Request, what: str) -> str:
    name = request.query.get("name", "").strip()
    if not 0 < len(name) <= MAX_NAME:
        raise web.HTTPBadRequest(text=f"name must be {what}, in 1 to {MAX_NAME} characters\n")
    return name


def why_routes(explainer: Explainer) -> list[web.RouteDef]:
    async def why(request: web.Request) -> web.Response:
        name = asked_name(request, "a pod, manifest or image") if "name" in request.query else THE_NODE
        return json_response(await explainer.explain(name, NODE_HEADER in request.headers))

    return [web.get(f"{API}/why", why)]
