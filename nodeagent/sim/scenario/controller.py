"""Stands in for the cluster: it hands pods to the agent, deletes them, and replaces those that fail."""

import asyncio
import contextlib
import hashlib
import itertools
import math
from collections.abc import Callable
from typing import Any

from nodeagent.agent.core import Core
from nodeagent.backoff import Backoff
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import rfc3339
from nodeagent.pods.manifests.decode import pod_from_api, static_pod
from nodeagent.pods.sources import PodUpdate
from nodeagent.pressure.admission import admit
from nodeagent.sim.scenario.model import PodRun
from nodeagent.sim.scenario.read_pods import MAIN
from nodeagent.sim.scenario.stage import Stage
from nodeagent.waiting import Live, Wakeup

FIRST_DELAY = 10.0
LONGEST_DELAY = 3600.0  # also how long a pod must last for the delay to start afresh


class Controller:
    def __init__(self, stage: Stage, node_name: str) -> None:
        self._stage = stage
        self._node_name = node_name
        self._core: Core | None = None  # None while the agent is down
        self._wanted: dict[str, Pod] = {}
        self._failures: dict[str, asyncio.Event] = {}
        self._held: list[Wakeup] = []
        self.runs: dict[str, PodRun] = {}  # by the UID of every pod so far
        self.running: Live[frozenset[str]] = Live(frozenset())
        self.on_failure: Callable[[PodRun, PodView], None] = lambda run, view: None

    def attach(self, core: Core | None) -> None:
        """Before the agent runs, or it would stop its pods for want of a source."""
        self._core = core
        if core:
            core.manager.subscribe(self._pod_changed)
            core.conditions.subscribe(self._release)
            for pod in self._wanted.values():
                self._publish(pod, PodUpdate([pod]))
            self._release()

    async def keep(self, run: PodRun) -> None:
        """From now until the run's end."""
        backoff = Backoff(FIRST_DELAY, LONGEST_DELAY)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(
                None if math.isinf(run.end) else run.end - self._stage.clock.elapsed()
            ):
                for attempt in itertools.count():
                    began = self._stage.clock.elapsed()
                    pod = self._make(run, attempt)
                    if attempt:
                        await self._until_welcome(pod)
                    await self._want(pod, run)
                    if not run.replace:
                        return
                    if self._stage.clock.elapsed() - began > LONGEST_DELAY + backoff.upcoming:
                        backoff.reset()
                    await backoff.sleep()

    async def _want(self, pod: Pod, run: PodRun) -> None:
        """Returns once it has failed. A manifest stays, whatever becomes of its pod."""
        self.runs[pod.uid], self._wanted[pod.uid] = run, pod
        failed = self._failures[pod.uid] = asyncio.Event()
        for container, behaviour in run.behaviours().items():
            self._stage.runtime.behave(behaviour, pod.metadata.name, container)
        self._publish(pod, PodUpdate([pod]))
        try:
            await (asyncio.Event() if run.static else failed).wait()
        finally:
            del self._wanted[pod.uid], self._failures[pod.uid]
            for container in run.behaviours():
                self._stage.runtime.drop_rule(pod.metadata.name, container)
            self._publish(pod, PodUpdate(removed=[pod.uid]))

    async def _until_welcome(self, pod: Pod) -> None:
        """A scheduler keeps pods from a node that is tainted by pressure."""
        self._held.append(wakeup := Wakeup())
        try:
            while not (core := self._core) or admit(pod, core.conditions.value, core.settings.value.eviction):
                await wakeup.wait()
        finally:
            self._held.remove(wakeup)

    def _release(self) -> None:
        for wakeup in self._held:
            wakeup.set()

    def _publish(self, pod: Pod, update: PodUpdate) -> None:
        if self._core:
            self._core.sources.publish("file" if pod.is_static else "api", update)

    def _pod_changed(self, uid: str) -> None:
        if not self._core:
            return
        view, others = self._core.manager.view(uid), self.running.value - {uid}
        self.running.replace(others | {uid} if view and view.status.phase == "Running" else others)
        failed = self._failures.get(uid)
        if view and view.status.phase == "Failed" and failed and not failed.is_set():
            failed.set()
            self.on_failure(self.runs[uid], view)

    def _make(self, run: PodRun, attempt: int) -> Pod:
        name = f"{run.name}.r{attempt}" if attempt else run.name
        containers = [
            {"name": container, "image": image, "imagePullPolicy": "IfNotPresent"}
            | ({"resources": run.resources} if container == MAIN else {})
            for container, image in run.images.items()
        ]
        metadata: dict[str, Any] = {"name": name, "namespace": run.namespace}
        spec = {"containers": containers, "priority": run.priority, "dnsPolicy": "Default"}
        if run.finishes:
            spec["restartPolicy"] = "Never"
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        if run.static:
            file = f"{len(self.runs):09}-{run.workload}"  # so that they are admitted as they came
            return static_pod(manifest, file, self._node_name, rfc3339(self._stage.clock.wall()))
        metadata["uid"] = hashlib.sha256(f"{run.namespace}/{run.name}/{attempt}".encode()).hexdigest()[:32]
        metadata["annotations"] = {"kubernetes.io/config.source": "api"}
        return pod_from_api(manifest)
