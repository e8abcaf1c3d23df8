"""What must hold after a fault. Each check gives kind -> what it found, and {} if all is well."""

import os
import re
from collections import Counter
from pathlib import Path

from tests.support.faults.stage import FOREIGN, FOREIGN_FILE, PROTECTED_IMAGES, ROOT_DIR

SLACK = 8  # descriptors or tasks, for connections and probes that are under way


def _found(**kinds):
    return {kind.replace("_", " "): found for kind, found in kinds.items() if found}


class Checks:
    def __init__(self, stage):
        """Make it while the stage is settled, with only its steady pods."""
        self._stage = stage
        self._healthy = {key: names for key, names in stage.running().items() if names[1] != "crasher"}
        del self._healthy[stage.foreign]
        self._descriptors, self._tasks = stage.agent.descriptors(), len(stage.agent.tasks())

    def harm(self):
        """Must hold at any moment."""
        stage = self._stage
        running = stage.running()
        jobs = stage.workload.jobs
        again = [
            mark
            for mark, runs in stage.runs().items()
            if runs > 1 + stage.excused_runs[mark] and not mark.endswith(".crasher")
        ]
        log = stage.lab.log(stage.agent.name)
        return _found(
            restarted=[names for key, names in self._healthy.items() if key not in running]
            + [mark for mark in again if mark.split(".")[0] not in jobs],
            doubled=[names for names, count in Counter(running.values()).items() if count > 1],
            run_again=[mark for mark in again if mark.split(".")[0] in jobs],
            image_removed=PROTECTED_IMAGES - stage.image_names(),
            foreign_pod=stage.foreign not in running or not stage.lab.path(FOREIGN_FILE).exists(),
            traceback=re.findall(r"(?s)Traceback \(most recent.{0,3000}", log)[:1],
            agent_gone=not stage.agent.running,
        )

    def leaks(self):
        """Must come to hold once only the steady pods are wanted."""
        stage, lab = self._stage, self._stage.lab
        names = {FOREIGN, *(wanted.shown_as for wanted in stage.workload.steady)}
        sandboxes = stage.sandboxes()
        kept = {each.metadata.name: each for each in sandboxes.values() if each.metadata.name in names}
        uids, sandbox_ids = {each.metadata.uid for each in kept.values()}, {each.id for each in kept.values()}
        containers = stage.ask("ListContainers").containers
        ids = sandbox_ids | {each.id for each in containers if each.pod_sandbox_id in sandbox_ids}
        mounts = [line.split()[4] for line in Path(f"/proc/{lab.pid}/mountinfo").read_text().splitlines()]
        folders = [*lab.path(f"{ROOT_DIR}/pods").iterdir(), *lab.path("/var/log/pods").iterdir()]
        tasks, descriptors = stage.agent.tasks(), stage.agent.descriptors()
        return _found(
            sandbox=[each.metadata.name for key, each in sandboxes.items() if key not in sandbox_ids],
            container=set(lab.ctr("containers", "list", "-q").split()) - ids,
            mount=[path for path in mounts if _belongs_to_another(path, uids | ids)],
            cgroup=self._pod_cgroups() - uids,
            address=[ip for ip, owner in self.addresses().items() if owner not in ids],
            file=[path.name for path in folders if path.name.rpartition("_")[2] not in uids]
            + [path.name for path in lab.path("/var/log/containers").iterdir() if path.stem[-64:] not in ids],
            unused_image=stage.image_names() - PROTECTED_IMAGES,
            descriptor=descriptors > self._descriptors + SLACK and f"{self._descriptors}, then {descriptors}",
            task=[name for name in tasks if "passing" in name]
            or (len(tasks) > self._tasks + SLACK and f"{self._tasks}, then {len(tasks)}"),
        )

    def addresses(self):
        """Address -> the sandbox for which CNI has reserved it."""
        files = self._stage.lab.path("/var/lib/cni/networks/lab").glob("10.*")
        return {path.name: path.read_text().partition("\n")[0].strip() for path in files}

    def _pod_cgroups(self):
        walk = os.walk(self._stage.lab.path("/sys/fs/cgroup"))
        return {name.removeprefix("pod") for _, names, _ in walk for name in names if name.startswith("pod")}


def _belongs_to_another(mount_point, owners):
    owner = re.search(rf"^{ROOT_DIR}/pods/([^/]+)|^/run/containerd/.*/([0-9a-f]{{64}})", mount_point)
    return bool(owner) and (owner[1] or owner[2]) not in owners
