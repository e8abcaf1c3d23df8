"""What must hold at every moment. It is judged from what reaches the runtime, the disk and the API server."""

import contextlib
import posixpath
from collections import defaultdict

from nodeagent.cri.requests import ContainerConfig, SandboxConfig
from nodeagent.host.cgroup_values import CgroupLimits
from nodeagent.host.paths import is_within
from nodeagent.sim.runtime import SANDBOX_IMAGE
from tests.support.faults.simulated.huge_pages import OUT_OF_PAGES
from tests.support.faults.simulated.seams import TEMPORARY
from tests.support.faults.simulated.workload import DEVICE, HOST_PATH, JOBS

POD_FOLDERS, POD_LOGS, LOG_LINKS = "/var/lib/kubelet/pods", "/var/log/pods", "/var/log/containers"
RECORD = "nodeagent.json"
KEPT_IMAGE, UNUSED_IMAGE = "registry.example/kept:1", "registry.example/unused:1"
FOREIGN_FILES = (
    f"{POD_FOLDERS}/foreign/volumes/kubernetes.io~empty-dir/data/file",
    f"{POD_FOLDERS}/foreign-without-sandbox/etc-hosts",
    f"{POD_LOGS}/default_foreign_foreign/server/9.log",
    f"{LOG_LINKS}/foreign_default_server-0.log",
    f"{HOST_PATH}/part/precious",
)
FINAL = ("Succeeded", "Failed")
_FOREIGN_CGROUP = ("kubepods", "besteffort", "podforeign")
_NO_DEVICES = ("UnexpectedAdmissionError", f"OutOf{DEVICE}")
_STARTED = ("initContainerStatuses", "containerStatuses")
_EMPTY_DIRS = ("/scratch", "/memory")


class Safety:
    def __init__(self, node):
        self._node, self._files, self._runtime = node, node.host.files, node.runtime
        self.runs = defaultdict(list)  # by pod and container name: all that were started, or failed to
        self.sandboxes = defaultdict(list)  # by pod
        self.lost_sandbox = set()  # pods
        self.stopped = set()  # IDs of the containers that the agent has stopped
        self.started_at = {}  # by container ID
        self.bare_folders = set()
        self._known = {}  # containers and sandboxes, by ID
        self._excused = set()  # IDs of containers whose probe or hook a fault has hit
        self._ended = {}  # by pod: the final phase that was shown
        self._refused_records = set()  # UIDs
        self._forgotten = set()  # UIDs: at a start, their record had been refused or could not be read
        self._filled = set()  # the emptyDirs that a container has written to: UID and mount path
        self._protected = {}  # by image ID: why
        self._foreign = set()  # IDs
        if node.api:
            node.api.subscribe(self._api_written)

    async def add_foreign_things(self):
        runtime, cgroups = self._runtime, self._node.host.cgroups("cgroupfs")
        self._protected = {
            runtime.preload(KEPT_IMAGE): "kept",
            runtime.preload("registry.example/pinned:1", pinned=True): "pinned",
            (await runtime.image(SANDBOX_IMAGE)).id: "the sandbox image",
            (image := runtime.preload("registry.example/foreign:1")): "another's",
        }
        self.unused_image = runtime.preload(UNUSED_IMAGE)
        for depth in (1, 2, 3):
            cgroups.ensure(_FOREIGN_CGROUP[:depth], CgroupLimits())
        config = SandboxConfig("foreign", "default", "foreign", cgroup_parent=cgroups.path(_FOREIGN_CGROUP))
        sandbox = await runtime.run_sandbox(config)
        container = await runtime.create_container(sandbox, ContainerConfig("server", image), config)
        await runtime.start_container(container)
        self._foreign = {sandbox, container}
        for path in FOREIGN_FILES:
            self._files.make_directory(posixpath.dirname(path))
            self._files.write(path, b"not ours", durable=True)

    def pod_of(self, sandbox):
        return self._node.workload.of(sandbox.config.labels)

    def name_of(self, id):
        if (thing := self._known.get(id)) is None:
            return id[:40]
        within = f"{thing.sandbox.config.name}/" if hasattr(thing, "sandbox") else ""
        return f"{within}{thing.config.name} attempt {thing.config.attempt} ({id[:6]})"

    def running(self):
        return [run for runs in self.runs.values() for run in runs if run.state == "running"]

    def ready_sandboxes(self):
        return [sandbox for each in self.sandboxes.values() for sandbox in each if sandbox.ready]

    def finished_sandboxes(self):
        return [each for pod in self._ended for each in self.sandboxes[pod] if self._runtime.has(each.id)]

    def has_ended(self, pod):
        return pod in self._ended

    # What faults have done, where that rightly changes what the agent may do.

    def excuse(self, *container_ids):
        self._excused.update(container_ids)

    def sandbox_lost(self, sandbox):
        self.lost_sandbox.add(self.pod_of(sandbox))

    def power_is_cut(self):
        self._filled.clear()
        for sandbox in self.ready_sandboxes():
            self.sandbox_lost(sandbox)

    def disk_refused(self, path):
        if path.endswith(RECORD):
            self._refused_records.add(path.split("/")[-2])

    def folder_refused(self, path):
        if posixpath.dirname(path) == POD_FOLDERS:
            self.disk_refused(f"{path}/{RECORD}")

    def disk_took(self, path):
        if path.endswith(RECORD):
            self._refused_records.discard(path.split("/")[-2])

    def read_failed(self, path):
        if path.endswith(RECORD):
            self._forgotten.add(path.split("/")[-2])

    def is_forgotten(self, run):
        return run.sandbox.config.uid in self._forgotten

    def etcd_is_restored(self):
        """A refusal of a pod that never ran is recorded only there."""
        self._ended = {pod: end for pod, end in self._ended.items() if pod.is_static or self.sandboxes[pod]}

    def agent_ends(self):
        """It may have recorded a stop and not yet sent it. Its successor cannot tell that from one sent."""
        self.stopped.update(run.id for run in self.running() if not run.sandbox.ready)

    def agent_starts(self):
        self._forgotten |= self._refused_records
        names = self._files.names
        self.bare_folders |= {
            uid for uid in names(POD_FOLDERS) if set(names(f"{POD_FOLDERS}/{uid}")) <= {TEMPORARY}
        }

    # What the agent does.

    def asked(self, call, target, *_):
        """A removal is judged when the agent decides on it, however late the runtime carries it out."""
        if call == "run_sandbox":
            for sandbox in self.sandboxes[self._node.workload.of(target.labels)]:
                if sandbox.running() and sandbox.config.attempt < target.attempt:
                    self._node.fail(f"{target.name} gets a new sandbox while containers run in the last")
        elif call == "remove_image":
            self._check_image_removal(target)
        elif isinstance(target, str) and target in self._foreign:
            self._node.fail(f"{call} on another's pod")
        elif call in ("stop_container", "remove_container") and target in self._known:
            self._check_stop(self._known[target])
        elif call in ("stop_sandbox", "remove_sandbox") and target in self._known:
            for container in self._known[target].containers:
                self._check_stop(container)

    def record(self, call, answer):
        if call == "run_sandbox":
            sandbox = self._known[answer] = self._runtime.sandbox(answer)
            self.sandboxes[self.pod_of(sandbox)].append(sandbox)
        elif call == "create_container":
            container = self._known[answer] = self._runtime.container(answer)
            self.runs[self.pod_of(container.sandbox), container.config.name].append(container)

    def removing(self, path):
        if any(is_within(foreign, path) for foreign in FOREIGN_FILES):
            self._node.fail(f"{path} is removed, which is another's")
        for run in self.running():
            if any(is_within(mount.host_path, path) for mount in run.config.mounts):
                self._node.fail(f"{path} is taken away from {self.name_of(run.id)}, which runs")

    def removing_cgroup(self, path):
        if is_within("/" + "/".join(_FOREIGN_CGROUP), path):
            self._node.fail(f"the cgroup {path} is removed, which is another's")
        for run in self.running():
            if is_within(run.sandbox.config.cgroup_parent, path):
                self._node.fail(f"the cgroup of {self.name_of(run.id)} is removed while it runs")

    def shown(self, pod, phase, reason):
        """The agent has told somebody of this phase."""
        if phase not in FINAL or pod.came_back:
            return
        if pod.with_devices and reason in _NO_DEVICES and not pod.is_static and not self.sandboxes[pod]:
            self._ended.setdefault(pod, (phase, reason))  # as under the kubelet, if the plugin is away
        if reason == OUT_OF_PAGES and not self.sandboxes[pod] and self._node.huge_pages.may_refuse(pod):
            if pod.is_static:
                return  # it is tried again
            self._ended.setdefault(pod, (phase, reason))
        if pod not in self._ended and not pod.may_stop and (untruth := self._untruth(pod, phase, reason)):
            self._node.fail(f"{pod.name} is shown as {phase} {reason}, but {untruth}")
        self._ended.setdefault(pod, (phase, reason))

    def look_over(self):
        for path in FOREIGN_FILES:
            if not self._files.info(path):
                self._node.fail(f"{path} has gone, which is another's")
        if api := self._node.api:
            for bad in api.refused_statuses:
                self._node.fail(f"the API server has refused a status: {bad.faults}\n{bad.old}\n{bad.new}")
            for bad in api.untrue_statuses:
                if not self._starts_from_nothing(bad):
                    self._node.fail(f"a status cannot be true: {bad.faults}\n{bad.old}\n{bad.new}")

    def _starts_from_nothing(self, bad):
        """An etcd restore brings back a pod that the node had removed. The kubelet counts anew too."""
        pods = [pod for pod, each in self.sandboxes.items() if any(s.config.uid == bad.pod for s in each)]
        has_run = any("containerID" in each for name in _STARTED for each in bad.new.get(name, ()))
        is_only_the_count = all(fault.startswith("the restartCount") for fault in bad.faults)
        return is_only_the_count and has_run and any(pod.came_back for pod in pods)

    def _api_written(self, write):
        if write.resource == "pods" and write.new:
            status = write.new["status"]
            pod = self._node.workload.of(write.new["metadata"]["labels"])
            self._node.note("api", write.name, status["phase"], status.get("reason", ""))
            self.shown(pod, status["phase"], status.get("reason", ""))

    def _check_image_removal(self, image_id):
        if why := self._protected.get(image_id):
            self._node.fail(f"an image is removed that is {why}")
        for sandbox in (sandbox for each in self.sandboxes.values() for sandbox in each):
            if any(container.config.image_id == image_id for container in sandbox.containers):
                self._node.fail(f"an image is removed that {sandbox.config.name} uses")

    def check_start(self, container_id):
        run = self._known[container_id]
        node, pod, name = self._node, self.pod_of(run.sandbox), run.config.name
        self.started_at[run.id] = node.clock.elapsed()
        for other in self.running():
            is_twin = other.config.name == name and other.sandbox.config.name == run.sandbox.config.name
            if is_twin and other is not run and (pod.is_static or self.pod_of(other.sandbox) is pod):
                node.fail(f"{self.name_of(run.id)} is doubled: {self.name_of(other.id)} runs too")
        if not pod.came_back and (why := self._why_not_again(pod, run)):
            node.fail(f"{self.name_of(run.id)} is started, though {why}")
        inits = [each for each in self.runs[pod, "init"] if each.sandbox is run.sandbox]
        if name in pod.mains and "init" in pod.inits and not any(map(self.has_succeeded, inits)):
            node.fail(f"{self.name_of(run.id)} is started before its init container has succeeded")
        for mount in run.config.mounts:
            self._check_mount(pod, run, mount)
        if name in pod.with_devices:
            self._check_device(run)
        for feature in node.features:
            feature.check_start(run, pod)

    def _check_device(self, run):
        if not (device := run.config.env.get("IDS")):
            self._node.fail(f"{self.name_of(run.id)} is started without its device")
        for other in self.running():
            if other is not run and other.config.env.get("IDS") == device:
                self._node.fail(
                    f"{self.name_of(run.id)} is given {device}, which {self.name_of(other.id)} has"
                )

    def _why_not_again(self, pod, run):
        name, fired = run.config.name, self._node.injector.fired
        is_forgotten = self.is_forgotten(run) and (pod.is_static or fired["etcd is restored"])
        if pod in self._ended and not is_forgotten:
            return f"its pod was shown as {self._ended[pod][0]}"
        earlier = [each for each in self.runs[pod, name] if each is not run and each.id in self.started_at]
        if is_forgotten:
            earlier = [each for each in earlier if self._runtime.has(each.id)]
        if not earlier or name == "sidecar" or name in pod.edited:
            return ""
        if pod.policy == "Never" or name == "debugger":
            return "it has had its one run"
        last = earlier[-1]
        is_for_good = last.sandbox is run.sandbox if name == "init" else pod.policy == "OnFailure"
        return (
            "it has succeeded"
            if is_for_good and self.has_succeeded(last) and last.id not in self.stopped
            else ""
        )

    def has_succeeded(self, run):
        return run.state == "exited" and run.status().exit_code == 0

    def _check_mount(self, pod, run, mount):
        files, place, path = self._files, mount.container_path, mount.host_path
        what = f"{self.name_of(run.id)} is started, and its {place}"
        if not (found := files.info(path)):
            self._node.fail(f"{what} is not there: {path}")
        elif place in ("/memory", "/secrets", "/token") and files.disk(path).mountpoint == "/":
            self._node.fail(f"{what} is on the disk")
        elif place in _FILES:
            file = f"{path}/{_FILES[place]}" if found.kind == "directory" else path
            if not (files.info(file) and files.read(file)):
                self._node.fail(f"{what} is empty")
        elif place in _EMPTY_DIRS and not pod.came_back:
            key = (run.sandbox.config.uid, place, "subpaths" in path)
            was_released = pod in self._ended and self.is_forgotten(run)  # rightly, when it ended
            if key in self._filled and not was_released and not files.info(f"{path}/written"):
                self._node.fail(f"{what} has lost what was written to it")
            with contextlib.suppress(OSError):
                files.write(f"{path}/written", b"")
                self._filled.add(key)

    def _check_stop(self, run):
        if run.state != "running":
            return
        self.stopped.add(run.id)
        pod, name = self.pod_of(run.sandbox), run.config.name
        is_own_fault = name == "sick" or name in pod.edited or run.id in self._excused
        is_over = pod.may_stop or not run.sandbox.ready or self._may_be_failed(pod)
        if not (
            is_own_fault or is_over or (name in ("sidecar", "debugger") and self._has_done_its_work(pod))
        ):
            self._node.fail(f"{self.name_of(run.id)} is stopped, though it is healthy and wanted")

    def _has_done_its_work(self, pod):
        def is_over(name):
            return bool(self.runs[pod, name]) and self.runs[pod, name][-1].state == "exited"

        has_failed_early = (
            pod.policy == "Never" and is_over("init") and not self.has_succeeded(self.runs[pod, "init"][-1])
        )
        return has_failed_early or (pod.policy != "Always" and all(map(is_over, pod.mains)))

    def _may_be_failed(self, pod):
        return self._may_be_evicted(pod) or self._may_be_overdue(pod)

    def _may_be_evicted(self, pod):
        fired, thresholds = self._node.injector.fired, self._node.settings.eviction.hard
        is_short = fired["memory runs short"] or (fired["disk is full"] and "nodefs.available" in thresholds)
        return not pod.is_static and bool(is_short)

    def _may_be_overdue(self, pod):
        node, deadline = self._node, pod.spec.get("activeDeadlineSeconds")
        fired = node.injector.fired
        # Across a reboot, and until a pod is admitted, there is only the wall clock, in whole seconds.
        is_time_lost = fired["clock jumps"] and (fired["power cut"] or not self.sandboxes[pod])
        return deadline is not None and (is_time_lost or node.clock.elapsed() - pod.made_at >= deadline - 1)

    def _untruth(self, pod, phase, reason):
        runs = [run for name in (*pod.inits, *pod.mains) for run in self.runs[pod, name]]
        if any(run.state == "running" for run in runs):
            return "a container of it runs"
        if phase == "Succeeded":
            # Under Never it counts, as under the kubelet, that a container exits with 0 when told to stop.
            could_work = pod.policy == "Never" or all(name in JOBS for name in pod.mains)
            could_work |= any(sandbox.config.uid in self._forgotten for sandbox in self.sandboxes[pod])
            has_worked = could_work and all(
                any(map(self.has_succeeded, self.runs[pod, n])) for n in pod.mains
            )
            return "" if has_worked and pod.policy != "Always" else "its work is not done"
        has_failed = any(not self.has_succeeded(run) or run.id in self.stopped for run in runs)
        if self._may_be_failed(pod) or (pod.policy == "Never" and (has_failed or pod in self.lost_sandbox)):
            return ""
        return "nothing has made it fail"


_FILES = {"/configmaps": "key", "/secrets": "key", "/token": "token", "/facts": "name"}
