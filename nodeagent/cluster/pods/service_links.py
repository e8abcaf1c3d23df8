"""The variables that tell a container where Services are."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn

from msgspec import Struct

from nodeagent.cluster.api import ApiClient, Json
from nodeagent.cluster.pods.cached_object import CachedObject
from nodeagent.cluster.pods.fetching import apply
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.pod import Pod
from nodeagent.pods.references import Unanswered
from nodeagent.state import StateFile
from nodeagent.waiting import Wakeup

FORMAT = 1
_SAVE_PAUSE = 5  # seconds
_RETRY_PAUSE = 60


class Service(Struct, frozen=True, array_like=True):
    namespace: str
    name: str
    ip: str  # empty: it is only a name in the DNS
    ports: tuple[tuple[str, int, str], ...]  # name, number, protocol


class Saved(Struct, frozen=True):
    services: tuple[Service, ...]


class ServiceLinks:
    """The Services are kept on disk too, so that containers can start when the agent does but the API not."""

    def __init__(
        self, api: ApiClient, host: Host, journal: Journal, state_dir: str, first_known: Callable[[], None]
    ) -> None:
        self._api = api
        self._file = StateFile(host, journal, f"{state_dir}/services.json", Saved, FORMAT)
        self._first_known = first_known
        self._unsaved = Wakeup()
        self.feed = CachedObject(self._unsaved.set)
        self.feed.expect()

    def variables(self, pod: Pod) -> dict[str, str] | Unanswered:
        """A static pod does without: it may be the API server."""
        known = self.feed.answer
        if isinstance(known, Unanswered):
            return {} if pod.is_static else known
        return service_variables(known.values(), pod)

    async def run(self) -> NoReturn:
        if saved := await self._file.load():
            self.feed.answer = {f"{each.namespace}/{each.name}": each for each in saved.services}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._save(), name="save-services")
            known: dict[str, Service] = {}
            async for update in self._api.watch("/api/v1/services", "spec.clusterIP!=None", self.feed.fail):
                is_first = isinstance(self.feed.answer, Unanswered)
                known = apply(update, known, _read)
                del update
                self.feed.give(known)
                if is_first:
                    self._first_known()
        raise AssertionError("a watch never ends")

    async def _save(self) -> NoReturn:
        while True:
            await self._unsaved.wait()
            while not await self._file.save(Saved(tuple(self.feed.answer.values()))):
                await asyncio.sleep(_RETRY_PAUSE)
            await asyncio.sleep(_SAVE_PAUSE)


def service_variables(services: Iterable[Service], pod: Pod) -> dict[str, str]:
    chosen: dict[str, Service] = {}
    for service in services:
        if not service.ip or not service.ports:
            continue
        if service.namespace == pod.metadata.namespace and pod.spec.enable_service_links:
            chosen[service.name] = service
        elif (service.namespace, service.name) == ("default", "kubernetes"):
            chosen.setdefault(service.name, service)
    return {
        name.upper().replace("-", "_"): value
        for service_name in sorted(chosen)
        for name, value in _variables(chosen[service_name])
    }


def _variables(service: Service) -> Iterator[tuple[str, str]]:
    name, ip = service.name, service.ip
    yield f"{name}_SERVICE_HOST", ip
    for index, (port_name, number, protocol) in enumerate(service.ports):
        url = f"{protocol}://{f'[{ip}]' if ':' in ip else ip}:{number}"
        if index == 0:
            yield f"{name}_SERVICE_PORT", str(number)
            yield f"{name}_PORT", url
        if port_name:
            yield f"{name}_SERVICE_PORT_{port_name}", str(number)
        link = f"{name}_PORT_{number}_{protocol}"
        yield from {
            link: url,
            f"{link}_PROTO": protocol,
            f"{link}_PORT": str(number),
            f"{link}_ADDR": ip,
        }.items()


def _read(item: Json) -> Service:
    metadata, spec = item["metadata"], item.get("spec") or {}
    ports = tuple(
        (port.get("name") or "", port["port"], (port.get("protocol") or "TCP").lower())
        for port in spec.get("ports") or ()
        if port.get("port")
    )
    ip = spec.get("clusterIP") or ""
    return Service(metadata["namespace"], metadata["name"], "" if ip == "None" else ip, ports)
