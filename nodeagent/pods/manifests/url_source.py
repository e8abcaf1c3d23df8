"""The pods that staticPodURL asks for, as it changes."""

import asyncio
import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NoReturn

from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.documents import MAX_BYTES
from nodeagent.host.clock import Clock
from nodeagent.host.network import Download
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.manifests.decode import seen_time, with_uid
from nodeagent.pods.manifests.directory import seen_at
from nodeagent.pods.manifests.selection import ManifestReport
from nodeagent.pods.manifests.url_content import read_pods
from nodeagent.pods.sources import PodUpdate

_SHORTEST_PAUSE = 0.1
_URL = re.compile(
    r"(?P<scheme>\w+://)([^/?#]*@)?(?P<place>([-.\w]+|\[[.:\w]+\])(:\d+)?(/[^?#@]*)?)([?#].*)?", re.DOTALL
)

log = logging.getLogger(__name__)


def shown_url(url: str) -> str:
    """Without the login and the query, which can be secret."""
    found = _URL.fullmatch(url)
    return found["scheme"] + found["place"] if found else "staticPodURL"


class UrlPods:
    def __init__(
        self, download: Download, host: Host, settings: Settings, clock: Clock, journal: Journal
    ) -> None:
        self._download, self._host, self._clock, self._journal = download, host, clock, journal
        self._settings, self._node_name, self._gates = settings.pods, settings.node_name, settings.gates
        self._source = shown_url(settings.pods.static_url)
        self._wanted: dict[str, Pod] = {}  # by UID
        self._adopted_uids: Mapping[str, str] = {}  # from the UID of a pod's content to that which it keeps
        self._digest = b""  # of the last answer, if the last fetch had one
        self._report: ManifestReport | None = None
        self.is_known = False  # whether any good answer has come since the start

    def reports(self) -> list[ManifestReport]:
        return [self._report] if self._report else []

    def problems(self) -> list[Problem]:
        if not (self._report and self._report.rejected):
            return []
        first = self._report.problems[0]
        return [replace(first, message=f"{first.message}; the pods of staticPodURL stay as they were")]

    def remember(self, pods: Iterable[Pod], adopted_uids: Mapping[str, str]) -> None:
        """Those that ran before the agent started. They stay wanted until a good answer says otherwise."""
        latest = {(pod.metadata.namespace, pod.metadata.name): pod for pod in sorted(pods, key=seen_at)}
        self._wanted = {pod.uid: replace(pod, source=self._source) for pod in latest.values()}
        self._adopted_uids = adopted_uids

    async def run(self, publish: Callable[[PodUpdate], None]) -> NoReturn:
        """The first try completes the list, however it ends: nothing else waits for a URL that is down."""
        await self._look()
        publish(PodUpdate(list(self._wanted.values()), is_complete=True))
        while True:
            await asyncio.sleep(max(self._settings.http_check_interval, _SHORTEST_PAUSE))
            before = self._wanted
            await self._look()
            changed = [pod for uid, pod in self._wanted.items() if pod != before.get(uid)]
            removed = [uid for uid in before if uid not in self._wanted]
            if changed or removed:
                publish(PodUpdate(changed, removed, is_complete=True))

    async def _look(self) -> None:
        settings = self._settings
        try:
            data = await self._download(settings.static_url, settings.static_url_headers, MAX_BYTES)
        except OSError as error:
            self._digest = b""
            remedy = "Check that server, staticPodURL and staticPodURLHeader."
            self._note(True, (Problem(f"cannot fetch it: {error}", remedy, self._source),))
            return
        if self._digest != (digest := hashlib.sha256(data).digest()):
            self._digest = digest
            await self._take(data)

    async def _take(self, data: bytes) -> None:
        seen, now = {uid: seen_at(pod) for uid, pod in self._wanted.items()}, seen_time(self._clock.wall())
        kept = self._adopted_uids
        try:
            pods, warnings = await self._host.offload(
                read_pods,
                data,
                self._source,
                self._node_name,
                now,
                lambda uid: seen.get(kept.get(uid, uid), ""),
                self._gates,
            )
        except Refusal as refusal:
            self._note(True, refusal.problems)
        except Exception as error:  # one answer must not take the agent down
            log.exception("cannot decode %s", self._source)
            self._note(
                True, (Problem(f"cannot decode it: {error!r}", "Report this as a bug.", self._source),)
            )
        else:
            pods = [with_uid(pod, kept[pod.uid]) if pod.uid in kept else pod for pod in pods]
            self._wanted, self.is_known = {pod.uid: pod for pod in pods}, True
            self._note(False, warnings)

    def _note(self, rejected: bool, problems: tuple[Problem, ...]) -> None:
        names = [f"{pod.metadata.namespace}/{pod.metadata.name}" for pod in self._wanted.values()]
        first = f"{names[0]} (with {len(names) - 1} more)" if len(names) > 1 else "".join(names)
        report = ManifestReport(self._source, rejected, problems, first, is_url=True) if problems else None
        if report != self._report:
            reason = "ManifestRejected" if rejected else "ManifestWarning"
            for problem in problems:
                self._journal.warning(Subject("File", self._source), reason, str(problem))
        self._report = report
