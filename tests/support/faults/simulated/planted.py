"""Bugs to plant in a copy of the product, one at a time, so as to measure what the seeds can find.

Each replaces a piece of source that occurs once in the package. A unit test fails when one no longer does.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[4]


class Bug(NamedTuple):
    name: str
    right: str
    wrong: str


BUGS = (
    Bug("an outcome is not flushed", "durable=status.finished or ", "durable="),
    Bug(
        "a finished pod is forgotten at a restart",
        "failure=record.pod_failure(), finished=record.finished",
        "failure=None, finished=False",
    ),
    Bug(
        "a new sandbox is made while containers run in the dead one",
        "    if now.busy or not now.is_quiet:\n        return _stop_pod(spec, now, fault",
        "    if now.busy:\n        return _stop_pod(spec, now, fault",
    ),
    Bug(
        "init containers do not run again in a new sandbox",
        "if instances[0].sandbox_id == now.sandbox_id",
        "if instances",
    ),
    Bug(
        "a static pod's successor does not wait for it",
        "frozenset((pod.uid, name) if pod.is_static else (pod.uid,))",
        "frozenset((pod.uid,))",
    ),
    Bug(
        "pods are stopped before their source has reported",
        'elif self._sources.has_listed("file" if worker.pod.is_static else "api"):',
        'elif self._sources.has_listed("file"):',
    ),
    Bug(
        "a folder without our mark counts as ours",
        "return is_folder and any(name.startswith(RECORD_NAME) for name in files.names(folder))",
        "return is_folder",
    ),
    Bug("a pinned image is collected", "        if image.pinned:\n", "        if False:\n"),
    Bug(
        "a stop for a failed probe counts as success",
        "return ended.exit_code != 0 or bool(now.health_of(ended).failure)",
        "return ended.exit_code != 0",
    ),
    Bug(
        "a status ignores what the API server holds to be final",
        "status_patch(allowed_after(view.status, theirs, spec), theirs)",
        "status_patch(view.status, theirs)",
    ),
    Bug(
        "a deletion names no UID",
        '{"gracePeriodSeconds": 0, "preconditions": {"uid": stored.uid}}',
        '{"gracePeriodSeconds": 0}',
    ),
    Bug(
        "a new listing removes no pod",
        "[uid for uid in self._wanted if uid not in wanted], wanted",
        "[], wanted",
    ),
    Bug(
        "a broken watch resumes without listing",
        '                self._version = ""\n                self._note(error, failed)',
        "                self._note(error, failed)",
    ),
    Bug(
        "a pod's record goes before its logs",
        "[*releases, *log_removals(self._host, paths, pod)]",
        "[*releases, home_removal(self._host, paths), *log_removals(self._host, paths, pod)]",
    ),
    Bug(
        "a tmpfs is not mounted again after a reboot",
        "if present and files.info(ready):",
        "if files.info(ready):",
    ),
    Bug(
        "a volume that could not be refreshed is not tried again",
        "return not any(isinstance(failure.__cause__, OSError) for failure in failures)",
        "return True",
    ),
    Bug(
        "a worker that cannot read its pod's state waits for a hint",
        "self._clock.monotonic())\n            return RETRY_SECONDS",
        "self._clock.monotonic())\n            return None",
    ),
    Bug(
        "a back-off is counted on the wall clock",
        "clock.monotonic() - max(0, clock.wall() - instance.finished_at / 1e9)",
        "clock.monotonic() - (clock.wall() - instance.finished_at / 1e9)",
    ),
    Bug(
        "a watch of a ConfigMap outlives its pods",
        "                    follower.cancel()\n",
        "                    pass\n",
    ),
    Bug(
        "a full disk escapes from saving a state file",
        'except OSError as error:\n            self._warn("StateNotSaved"',
        'except PathHung as error:\n            self._warn("StateNotSaved"',
    ),
    Bug(
        "a CSI call that timed out counts as failed",
        "self.is_final = code not in _MAY_GO_ON",
        "self.is_final = True",
    ),
    Bug(
        "a volume is unstaged before all pods' folders are read",
        "if not publications and knows_all_users:",
        "if not publications:",
    ),
    Bug(
        "a volume that was found on disk leaves volumesInUse",
        "(may_go - held.uncertain)",
        "may_go",
    ),
    Bug(
        "a volume that was found on disk counts as staged",
        'self._volume(key).staged = "uncertain"',
        'self._volume(key).staged = "present"',
    ),
    Bug("a shared claim is unprepared with its first pod", "if len(claim.pods) > 1:", "if False:"),
    Bug(
        "a claim counts as prepared after a reboot",
        "return is_running and bool(claims) and",
        "return bool(claims) and",
    ),
    Bug(
        "a claim is prepared before it is recorded",
        "                await self._save()\n                for driver, batch",
        "                for driver, batch",
    ),
    Bug("a device is prepared for two claims", "is_in_the_way = bool(both)", "is_in_the_way = False"),
    Bug(
        "lost claims are not recovered",
        "for uid in sorted(ours | of_kubelet) if",
        "for uid in () if",
    ),
    Bug(
        "an interrupted pull takes its intent away",
        "            if not is_settled:\n                self._interrupted.add(reference)\n",
        "            if False:\n",
    ),
    Bug(
        "exclusive CPUs are forgotten with the state file",
        'return from_annotation(status.annotations.get(TOPOLOGY_ANNOTATION, "{}"))',
        "return {}",
    ),
    Bug(
        "the shared pool does not shrink",
        "allocations.shared_pool.subscribe(reconciler.look_at_all)",
        "pass",
    ),
    Bug("exclusive CPUs are never given back", "        self._books.free(uid)\n", "        return\n"),
    Bug(
        "huge pages: admission does not count those of other pods",
        "used, allocatable = others.requested[resource], ",
        "used, allocatable = others.requested[resource] * (not is_huge_pages(resource)), ",
    ),
    Bug(
        "huge pages: a pod that just fits is refused",
        "wanted[resource] > allocatable - used:",
        "wanted[resource] >= allocatable - used:",
    ),
    Bug("huge pages: a new count is not offered", " or self._has_new_pages():", ":"),
    Bug(
        "huge pages: a pod has no limit after a reboot",
        "if self._view and any(sandbox.ready for sandbox in",
        "if self._view and any(sandbox for sandbox in",
    ),
    Bug(
        "huge pages: a container gets all of its pod's",
        "pages = limits | {name: 0",
        "pages = pod_limits(pod.spec) | {name: 0",
    ),
    Bug(
        "huge pages: their volume is not mounted again after a reboot",
        "(not source.medium and files.info(path))",
        '(source.medium != "Memory" and files.info(path))',
    ),
    Bug(
        "reserved cgroups: a limit that failed is not tried again",
        "if not await self._enforce(reserved)]",
        "if await self._enforce(reserved) is None]",
    ),
    Bug(
        "reserved cgroups: daemons are limited to less than they use",
        "if reserved.memory and usage and",
        "if False and",
    ),
    Bug(
        "gated fields: a restarted container gets the env file's old value",
        "from_files = await _values_from_files(context, container)",
        "from_files = await _values_from_files(context, container)\n"
        "    from_files = vars(host).setdefault(pod.uid + container.name, from_files)",
    ),
    Bug(
        "gated fields: hostname wins over hostnameOverride",
        "pod.spec.hostname_override or pod.spec.hostname or",
        "pod.spec.hostname or pod.spec.hostname_override or",
    ),
    Bug(
        "gated fields: only a container's first run has its stop signal",
        "stop_signal) in STOP_SIGNALS else",
        "stop_signal) in STOP_SIGNALS and not attempt else",
    ),
    Bug(
        "pod certificates: a request that was deleted is not made again",
        "                await backoff.sleep()\n                continue\n            if refused",
        "                return\n            if refused",
    ),
    Bug(
        "pod certificates: a certificate is stored with another key",
        "IssuedCertificate(key.private.encode(),",
        'IssuedCertificate(vars(self).setdefault("first", key).private.encode(),',
    ),
)


def places_of(bug, package=PROJECT / "nodeagent"):
    """A file for each time that its piece of source occurs."""
    return [path for path, text in _sources(package).items() for _ in range(text.count(bug.right))]


@functools.lru_cache(1)
def _sources(package):
    return {path: path.read_text() for path in package.rglob("*.py")}


def hunt(bug, seeds):
    """The first of the seeds that fails with this bug, and how; None if they all pass."""
    with tempfile.TemporaryDirectory() as folder:
        package = Path(shutil.copytree(PROJECT / "nodeagent", f"{folder}/nodeagent"))
        (path,) = places_of(bug, package)
        path.write_text(path.read_text().replace(bug.right, bug.wrong))
        options = ("--first", str(seeds.start), "--seeds", str(len(seeds)), "--jobs", "1", "--stop-early")
        run = subprocess.run(
            [sys.executable, "-m", __package__, *options],
            cwd=folder,  # which comes first on the module path
            env=os.environ | {"PYTHONPATH": str(PROJECT)},
            stdout=subprocess.PIPE,
            text=True,
        )
    if found := re.search(r"^Seed (\d+) FAILED: (.*)", run.stdout, re.MULTILINE):
        return int(found[1]), found[2]
    run.check_returncode()
    return None
