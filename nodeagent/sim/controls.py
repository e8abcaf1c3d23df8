"""What the simulated runtime holds, and what tests and scenarios can do to it from outside.

runtime.preload("busybox", 5 << 20)                 an image that someone has imported
runtime.registry.publish("app:1", seconds=30)       or .refuse(name); by default every name exists
runtime.behave(Behaviour(exit_after=5), pod="web*", container="main")
runtime.container(id).exit(1), .log.write("text")   runtime.sandbox(id).die()
runtime.faults.fail("start_container"), .time_out("create_container"), .calls["images"]
runtime.stop(), .start(), .reboot(), .freeze(sandbox_id)
"""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.state import POD_UID_LABEL, Change, Handler, PodPart, RuntimeInfo, Transition
from nodeagent.model.image_reference import normalise
from nodeagent.sim.addresses import Addresses
from nodeagent.sim.catalogue import Catalogue
from nodeagent.sim.clock import SimClock
from nodeagent.sim.containers import ContainerHost, SimContainer, SimSandbox
from nodeagent.sim.faults import Faults
from nodeagent.sim.host import SimHost
from nodeagent.sim.images import ImageStore, Storage
from nodeagent.sim.programs import Behaviour, guess
from nodeagent.sim.registry import DEFAULT_SIZE, ImageContent, Layer, SimRegistry

SANDBOX_IMAGE = "registry.k8s.io/pause:3.10"


class RuntimeControls:
    def __init__(self, host: SimHost, clock: SimClock, storage: Storage | None = None) -> None:
        storage = storage or Storage()
        self.description = RuntimeInfo(
            "simulated",
            "1.0.0",
            cgroup_driver="cgroupfs",
            sandbox_image=SANDBOX_IMAGE,
            root_dir=storage.root,
            handlers=tuple(Handler(name, user_namespaces=True) for name in ("", "crun", "runc")),
            cdi=True,
        )
        self.images_per_handler = False  # as containerd, which keeps one copy for all
        self.has_metrics = False  # as containerd before 2.2
        self.streaming_server = ""  # a URL. It serves no streams itself, and without one refuses to
        self.script: Callable[[SimContainer], Behaviour] | None = None  # it takes the place of `behave`
        self.faults = Faults()
        self.registry = SimRegistry()
        self.pod_cidr = host.identity.pod_cidr  # one for each family, with commas between
        self._store = ImageStore(storage, storage.space or host.files)
        self._around = ContainerHost(host, clock, self._store, Addresses(), self._hint_pod)
        self._sandboxes: Catalogue[SimSandbox] = Catalogue("sandbox")
        self._containers: Catalogue[SimContainer] = Catalogue("container")
        self._rules: dict[tuple[str, str], Behaviour] = {}  # by pod and container pattern, oldest first
        self._watchers: list[Callable[[Change], None]] = []
        self._unlisted: frozenset[str] = frozenset()
        self._running_at_stop: list[SimContainer] = []
        self.preload(SANDBOX_IMAGE, 300 << 10)  # unpinned, as on containerd 1.6

    def preload(
        self,
        name: str,
        size: int = DEFAULT_SIZE,
        *,
        layers: Sequence[Layer] = (),
        aliases: Sequence[str] = (),
        user: str = "",
        pinned: bool = False,
    ) -> str:
        """Import an image, and return its ID. It takes twice `size` on disk; `layers` replaces that."""
        image = self._store.add(ImageContent.of(name, size, layers, user), map(normalise, (name, *aliases)))
        image.pinned = pinned
        self._hint(Change("images"))
        return image.id

    def leave_unlisted(self, names: Iterable[str]) -> None:
        """These images, and no others, are left out of listings. Pods can still use them."""
        self._unlisted = frozenset(image.id for name in names if (image := self._store.find(name)))
        self._hint(Change("images"))

    def behave(self, behaviour: Behaviour, pod: str = "*", container: str = "*") -> None:
        """For running and future containers whose names fit the patterns. The latest call wins."""
        self._rules.pop((pod, container), None)
        self._rules[pod, container] = behaviour
        for candidate in self._running():
            if _fits(candidate, pod, container):
                candidate.behave(behaviour)

    def drop_rule(self, pod: str, container: str) -> None:
        """Undoes `behave` for future containers."""
        self._rules.pop((pod, container), None)

    def script_changed(self, pod_uid: str) -> None:
        for container in self._containers.select(pod_uid):
            if container.state == "running":
                container.switch_to(self._behaviour_of(container))

    def sandbox(self, sandbox_id: str) -> SimSandbox:
        return self._sandboxes.require(sandbox_id)

    def container(self, container_id: str) -> SimContainer:
        return self._containers.require(container_id)

    def has(self, id: str) -> bool:
        """A sandbox, a container or an image."""
        return bool(self._sandboxes.get(id) or self._containers.get(id) or id in self._store.images)

    def answers(self, host: str, port: int) -> bool:
        """Whether a healthy container listens there."""
        if sandbox_id := self._around.addresses.holders.get(host):
            return self.sandbox(sandbox_id).answers(port)
        return host in ("localhost", "127.0.0.1", "::1", *self._around.host.machine.addresses()) and any(
            sandbox.answers(port)
            for sandbox in self._sandboxes.select()
            if sandbox.config.security.namespaces.network == "node"
        )

    def freeze(self, sandbox_id: str, frozen: bool = True) -> None:
        """Its shim hangs, and with it every call that needs the shim: stats, exec, start and stop."""
        self.sandbox(sandbox_id).frozen = frozen
        self.faults.wake()

    def stop(self) -> None:
        """An outage. Containers run on."""
        if not self.faults.down:
            self._running_at_stop = self._running()
            self._hint_everything()
            self.faults.down = True
            self.faults.wake()

    def start(self) -> None:
        for container in self._running_at_stop:
            if container.state == "exited":
                container.lose_outcome()
        self._running_at_stop = []
        self.faults.down = False
        self._hint_everything()

    def reboot(self) -> None:
        """Every process is gone; sandboxes, containers and images are still listed."""
        self.stop()
        for sandbox in self._sandboxes.select():
            sandbox.frozen = False
            sandbox.stop()
        self.start()

    def _behaviour_of(self, container: SimContainer) -> Behaviour:
        if self.script:
            return self.script(container)
        fitting = [behaviour for names, behaviour in self._rules.items() if _fits(container, *names)]
        return fitting[-1] if fitting else guess(container.config.command + container.config.args)

    def _running(self) -> list[SimContainer]:
        return [container for container in self._containers.select() if container.state == "running"]

    def _hint_everything(self) -> None:
        for change in (Change("runtime"), Change("pods"), Change("images")):
            self._hint(change)

    def _hint_pod(self, config: SandboxConfig, part: PodPart, transition: Transition | None) -> None:
        uid = config.labels.get(POD_UID_LABEL, "")
        self._hint(Change("pods", uid, part, transition) if uid else Change("pods"))

    def _hint(self, change: Change) -> None:
        self.faults.wake()
        if not self.faults.down:
            for watcher in tuple(self._watchers):
                watcher(change)


def _fits(candidate: SimContainer, pod: str, container: str) -> bool:
    return fnmatchcase(candidate.sandbox.config.name, pod) and fnmatchcase(candidate.config.name, container)
