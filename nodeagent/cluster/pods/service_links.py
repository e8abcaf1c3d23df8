"""The variables that tell a container where Services are."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn

from msgspec import Struct

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import Changed, Json
from nodeagent.cluster.pods.fetching import CachedObject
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
        self.cached = CachedObject(self._unsaved.set)
        self.cached.expect()

    def variables(self, pod: Pod) -> dict[str, str] | Unanswered:
        """A static pod does without: it may be the API server."""
        known = self.cached.answer
        if isinstance(known, Unanswered):
            return {} if pod.is_static else known
        api_server = known.get("default", {}).get("kubernetes")
        neighbours = known.get(pod.metadata.namespace, {}).values()
        return service_variables(filter(None, (api_server, *neighbours)), pod)

    async def run(self) -> NoReturn:
        if saved := await self._file.load():
            self.cached.answer = _by_namespace(saved.services)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._save(), name="save-services")
            async for update in self._api.watch("/api/v1/services", "spec.clusterIP!=None", self.cached.fail):
                is_first = isinstance(self.cached.answer, Unanswered)
                if isinstance(update, Listed):
                    self.cached.give(_by_namespace(map(_read, update.items)))
                else:
                    self._take_change(update)
                del update
                if is_first:
                    self._first_known()
        raise AssertionError("a watch never ends")

    def _take_change(self, change: Changed) -> None:
        service = _read(change.item)
        known = self.cached.answer.setdefault(service.namespace, {})
        if change.kind == "DELETED":
            known.pop(service.name, None)
        elif known.get(service.name) == service:
            return
        else:
            known[service.name] = service
        if not known:
            del self.cached.answer[service.namespace]
        self._unsaved.set()

    def _saved(self) -> Saved:
        return Saved(tuple(each for known in self.cached.answer.values() for each in known.values()))

    async def _save(self) -> NoReturn:
        while True:
            await self._unsaved.wait()
            while not await self._file.save(self._saved()):
                await asyncio.sleep(_RETRY_PAUSE)
            await asyncio.sleep(_SAVE_PAUSE)


def _by_namespace(services: Iterable[Service]) -> dict[str, dict[str, Service]]:
    found: dict[str, dict[str, Service]] = {}
    for service in services:
        found.setdefault(service.namespace, {})[service.name] = service
    return found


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
