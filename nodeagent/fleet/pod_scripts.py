"""What a pod's containers do: by their commands, then the fleet's rules, then the pod's annotations."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.fleet.plan import FleetPlan
from nodeagent.journal import Journal
from nodeagent.model.pod import Container, HostPath, Pod
from nodeagent.pods.selectors import selects
from nodeagent.pods.sources import PodSources
from nodeagent.pods.volumes.host_path import HOST_PATH_KINDS
from nodeagent.sim.containers import SimContainer
from nodeagent.sim.host import SimHost
from nodeagent.sim.programs import Behaviour, guess
from nodeagent.sim.runtime import SimRuntime
from nodeagent.sim.scenario.script import PARSERS, USAGE_KEYS, VOLUME_KEYS, Script, scripted

PREFIX = "nodeagent/"
INIT_SECONDS, JOB_SECONDS = 1, 5  # for a command that we cannot follow
WRITE_PAUSE = 2

_KEYS = {re.sub("([A-Z])", r"-\1", key).lower(): key for key in PARSERS}  # by the annotation's spelling
_ENDLESS = re.compile(r"\bsleep inf|\btail -f|\bwhile (true|:)")
_WAY_OUT = re.compile(r"\b(break|exit)\b")
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_JOB_LABEL, _HELM_HOOK = "batch.kubernetes.io/job-name", "helm.sh/hook"


class PodScripts:
    """Makes one node's containers follow their pods, also through an edit."""

    def __init__(
        self, plan: FleetPlan, host: SimHost, runtime: SimRuntime, sources: PodSources, journal: Journal
    ) -> None:
        self._plan, self._host, self._runtime, self._sources, self._journal = (
            plan,
            host,
            runtime,
            sources,
            journal,
        )
        runtime.script = self._behaviour
        sources.subscribe(self._pods_changed)

    def _behaviour(self, running: SimContainer) -> Behaviour:
        pod = self._sources.get(running.sandbox.config.uid)
        for container in pod.spec.every_container() if pod else ():
            if pod and container.name == running.config.name:
                found = behaviour_of(pod, container, running.config.command + running.config.args, self._plan)
                return replace(found, millicores=min(found.millicores, self._host.machine.facts.cpus * 1000))
        return running.behaviour  # its pod is on the way out

    def _pods_changed(self, uids: Sequence[str], _has_just_listed: bool) -> None:
        for pod in filter(None, map(self._sources.get, uids)):
            if not pod.is_deleted:
                for volume in pod.spec.volumes:
                    self._provide(volume.host_path)
                for complaint in complaints_about(pod, self._plan):
                    self._journal.warning(pod.subject(), "InvalidAnnotation", complaint)
            self._runtime.script_changed(pod.uid)

    def _provide(self, source: HostPath | None) -> None:
        """The machine has whatever a pod expects to find on it."""
        files = self._host.files
        with contextlib.suppress(OSError):  # the volume then fails as it would on a real one
            if source and (kind := HOST_PATH_KINDS.get(source.type)) and not files.info(source.path):
                files.make_directory(posixpath.dirname(source.path.rstrip("/")))
                files.make_entry(source.path, kind)


def behaviour_of(pod: Pod, container: Container, command: Sequence[str], plan: FleetPlan) -> Behaviour:
    found, dice = _unscripted(pod, container, command), plan.dice.about(pod.uid, container.name)
    for target, script in _scripts(pod, plan):
        found = scripted(found, {k: v for k, v in script.items() if _is_for(pod, container, target, k)}, dice)
    return found


def complaints_about(pod: Pod, plan: FleetPlan) -> Iterator[str]:
    """Of the annotations that are ignored, or have no effect."""
    for annotation in filter(lambda name: name.startswith(PREFIX), pod.metadata.annotations):
        try:
            target, script = _read_annotation(pod, annotation)
        except ValueError as error:
            yield f"The annotation {annotation} is ignored: {error}"
            continue
        (key,) = script
        concerned = [each for each in pod.spec.every_container() if _is_for(pod, each, target, key)]
        if key in ("readyAfter", "healthy") and not any(_is_probed(each, key) for each in concerned):
            yield f"The annotation {annotation} has no effect, since only a probe would notice. Add one."
        if key in VOLUME_KEYS.split() and not any(_can_store(pod, each) for each in concerned):
            yield f"The annotation {annotation} has no effect, since it can write to no CSI volume."
        lives = (behaviour_of(pod, each, each.command + each.args, plan).exit_after for each in concerned)
        if key == "exitCode" and all(life is None for life in lives):
            yield f"The annotation {annotation} has no effect, since nothing ends. Add {PREFIX}run-for."


def _unscripted(pod: Pod, container: Container, command: Sequence[str]) -> Behaviour:
    found = replace(guess(command), write_pause=WRITE_PAUSE, tells_checks_apart=True)
    if found.exit_after is not None:
        return found
    found = replace(found, output=found.output or (f"{container.name} runs on a simulated node",))
    if container in pod.spec.init_containers and not container.is_sidecar:
        return replace(found, exit_after=INIT_SECONDS)
    is_job = _JOB_LABEL in pod.metadata.labels or _HELM_HOOK in pod.metadata.annotations
    is_endless = _ENDLESS.search(text := " ".join(command)) and not _WAY_OUT.search(text)
    ends = is_job and container in pod.spec.containers and not is_endless
    return replace(found, exit_after=JOB_SECONDS) if ends else found


def _scripts(pod: Pod, plan: FleetPlan) -> Iterator[tuple[str, Script]]:
    """Each with the container that it names, if any. A later one wins."""
    for rule in plan.rules:
        if rule.namespace in ("", pod.metadata.namespace) and selects(rule.selector, pod.metadata.labels):
            yield rule.container, rule.script
    annotations = (name for name in pod.metadata.annotations if name.startswith(PREFIX))
    for annotation in sorted(annotations, key=lambda name: ("." in name, name.startswith(f"{PREFIX}exit"))):
        try:
            yield _read_annotation(pod, annotation)
        except ValueError:
            continue  # an event says so


def _read_annotation(pod: Pod, annotation: str) -> tuple[str, Script]:
    name, _, target = annotation.removeprefix(PREFIX).partition(".")
    if name not in _KEYS:
        raise ValueError(
            f"there is none of that name. {did_you_mean(name, _KEYS, 'There are: ' + ', '.join(_KEYS))}"
        )
    if target and all(container.name != target for container in pod.spec.every_container()):
        raise ValueError(f"the pod has no container {quoted(target)}")
    return target, {_KEYS[name]: PARSERS[_KEYS[name]](pod.metadata.annotations[annotation].strip())}


def _is_for(pod: Pod, container: Container, target: str, key: str) -> bool:
    """What the pod uses is charged to its default container. Its end and health concern all regular ones."""
    if target:
        return container.name == target
    names = [each.name for each in pod.spec.containers]
    if key not in (*USAGE_KEYS.split(), *VOLUME_KEYS.split()):
        return container.name in names
    default = pod.metadata.annotations.get(_DEFAULT_CONTAINER)
    return [container.name] == ([default] if default in names else names[:1])


def _is_probed(container: Container, key: str) -> bool:
    return bool(
        container.readiness_probe
        or container.startup_probe
        or (key == "healthy" and container.liveness_probe)
    )


def _can_store(pod: Pod, container: Container) -> bool:
    volumes = {
        each.name for each in pod.spec.volumes if (each.is_claim or each.csi) and not each.is_read_only
    }
    return any(mount.name in volumes and not mount.read_only for mount in container.volume_mounts)
