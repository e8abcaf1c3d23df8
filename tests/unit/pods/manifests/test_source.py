import asyncio
import errno

import pytest
import yaml
from prometheus_client import CollectorRegistry

from nodeagent.pods.manifests import directory
from nodeagent.pods.manifests.selection import SETTLE_SECONDS
from nodeagent.pods.manifests.source import StaticPods
from tests.support.pods import container, manifest
from tests.support.sim import MIB, simulated

FOLDER = "/etc/kubernetes/manifests"
MOMENT = 0.001
WEB = f"{FOLDER}/web.yaml"


def text(name="web", version="1", **metadata):
    return yaml.safe_dump(manifest(name, metadata, containers=[container(image=f"app:{version}")]))


async def settle():
    await asyncio.sleep(SETTLE_SECONDS + 1)


class Source:
    """A running StaticPods, and what is wanted after each of its updates."""

    def __init__(self, world, remembered=(), path=FOLDER):
        world.configure(pods={"static_path": path})
        self.registry, self.lists, self.restarted = CollectorRegistry(), [], []
        self.pods = StaticPods(
            world.files, world.host, world.settings, world.clock, world.journal, self.registry
        )
        self.pods.remember(remembered)
        self.task = world.start(self.pods.run(self._hear, self.restarted.append))

    def _hear(self, update):
        assert update.is_complete
        pods = {pod.uid: pod for pod in (self.lists[-1] if self.lists else ())}
        assert all(pods.get(pod.uid) != pod for pod in update.pods), "only changes are published"
        for uid in update.removed:
            del pods[uid]
        pods |= {pod.uid: pod for pod in update.pods}
        self.lists.append(sorted(pods.values(), key=lambda pod: pod.source))

    @property
    def history(self):
        return [
            [f"{pod.metadata.name} {pod.spec.containers[0].image}" for pod in pods] for pods in self.lists
        ]

    @property
    def rejected(self):
        return self.registry.get_sample_value("nodeagent_rejected_manifests")

    def report(self):
        (report,) = self.pods.reports()
        return report

    def stop(self):
        self.task.cancel()
        return self.lists[-1]


async def running_web(world, **options):
    world.files.put(WEB, text())
    source = Source(world, **options)
    await settle()
    assert source.history == [["web-node app:1"]]
    return source


@pytest.mark.parametrize("path", ["", FOLDER])
@simulated
async def test_with_no_path_or_no_directory_nothing_is_wanted(world, path):
    source = Source(world, path=path)
    await asyncio.sleep(MOMENT)
    assert (source.lists, source.pods.reports()) == ([[]], [])


@simulated
async def test_a_new_manifest_is_published_at_once(world):
    source = await running_web(world)
    world.files.put(f"{FOLDER}/db", text("db"))
    await asyncio.sleep(MOMENT)
    assert source.history[-1] == ["db-node app:1", "web-node app:1"]


@simulated
async def test_a_change_and_a_removal_take_effect_once_they_have_settled(world):
    source = await running_web(world)
    for act in (lambda: world.files.put(WEB, text(version="2")), lambda: world.files.remove(WEB)):
        before = len(source.lists)
        act()
        await asyncio.sleep(SETTLE_SECONDS - 0.1)
        assert len(source.lists) == before
        await asyncio.sleep(0.2)
        assert len(source.lists) == before + 1
    assert source.history[1:] == [["web-node app:2"], []]


@simulated
async def test_an_editors_save_of_a_comment_changes_and_reports_nothing(world):
    source, files = await running_web(world), world.files
    saved = f"{text()}# checked\n"
    for step in (
        lambda: files.put(f"{FOLDER}/.web.yaml.swp", b"b0VIM\0\0"),
        lambda: files.put(f"{FOLDER}/4913", b""),
        lambda: files.remove(f"{FOLDER}/4913"),
        lambda: files.rename(WEB, f"{WEB}~"),
        lambda: files.put(WEB, b""),
        lambda: files.put(WEB, saved[:40]),
        lambda: files.put(WEB, text(version="half")),
        lambda: files.put(WEB, saved),
        lambda: files.remove(f"{WEB}~"),
    ):
        step()
        await asyncio.sleep(0.3)
    await settle()
    assert (len(source.lists), source.restarted, world.reasons()) == (1, [], [])


@simulated
async def test_a_temporary_file_that_replaces_the_manifest_changes_the_pod_once(world):
    source = await running_web(world)
    world.files.put(f"{FOLDER}/sedA1b2C3", text(version="2"))
    await asyncio.sleep(0.1)
    world.files.rename(f"{FOLDER}/sedA1b2C3", WEB)
    await settle()
    assert (source.history[1:], world.reasons()) == ([["web-node app:2"]], [])


@simulated
async def test_a_renamed_manifest_keeps_its_pod(world):
    source = await running_web(world)
    world.files.rename(WEB, f"{FOLDER}/site.yaml")
    await settle()
    (before,), (after,) = source.lists
    assert (after.metadata, after.source) == (before.metadata, f"{FOLDER}/site.yaml")


@simulated
async def test_a_file_that_turns_invalid_keeps_its_pod_even_across_a_restart(world):
    source = await running_web(world)
    world.files.put(WEB, text().replace("kind: Pod", "kind: [Pod"))
    await settle()
    assert (len(source.lists), source.rejected) == (1, 1)
    assert world.reasons() == ["ManifestRejected", "PodKept"]

    again = Source(world, remembered=source.stop())
    await asyncio.sleep(MOMENT)
    assert again.lists == source.lists
    assert (again.report().rejected, again.report().pod) == (True, "default/web-node")

    world.files.put(WEB, text())
    await settle()
    assert (again.lists, again.rejected, again.pods.reports()) == (source.lists, 0, [])


@simulated
async def test_after_a_restart_an_unchanged_manifest_gives_an_equal_pod_at_once(world):
    remembered = (await running_web(world)).stop()
    source = Source(world, remembered)
    await asyncio.sleep(MOMENT)
    assert source.lists == [remembered]


@pytest.mark.parametrize("content", [None, text(version="2")])
@simulated
async def test_a_pod_whose_manifest_changed_while_the_agent_was_down_is_never_published(world, content):
    remembered = (await running_web(world)).stop()
    world.files.put(WEB, content) if content else world.files.remove(WEB)
    source = Source(world, remembered)
    await settle()
    assert source.history == [["web-node app:2"] if content else []]


@pytest.mark.parametrize(
    ("operation", "arguments", "is_watching"),
    [
        ("rename", (FOLDER, f"{FOLDER}.bak"), True),
        ("rename", (FOLDER, f"{FOLDER}.bak"), False),
        ("rename", ("/etc/kubernetes", "/etc/kubernetes.bak"), True),
        ("remove", (FOLDER,), True),
    ],
)
@simulated
async def test_a_directory_that_is_taken_away_stops_its_pods(world, operation, arguments, is_watching):
    source = await running_web(world)
    remembered = None if is_watching else source.stop()
    getattr(world.files, operation)(*arguments)
    source = source if is_watching else Source(world, remembered)
    await settle()
    assert (source.lists[-1], source.rejected) == ([], 0)
    (event,) = world.journal.events()
    assert (event.count, event.subject.name) == (1, FOLDER)
    world.files.put(WEB, text())
    await settle()
    assert source.history[-1] == ["web-node app:1"]


@simulated
async def test_a_directory_that_is_swapped_for_its_like_restarts_nothing(world):
    source = await running_web(world)
    world.files.put(f"{FOLDER}.new/web.yaml", text())
    world.files.rename(FOLDER, f"{FOLDER}.old")
    await asyncio.sleep(1)
    world.files.rename(f"{FOLDER}.new", FOLDER)
    await settle()
    assert (len(source.lists), source.restarted, world.reasons()) == (1, [], [])


@pytest.mark.parametrize("disk", ["/etc/kubernetes", "/etc", "/mnt/linked"])
@simulated
async def test_a_directory_whose_disk_is_unmounted_stops_no_pod_until_it_is_back_empty(world, disk):
    world.files.remove("/etc")
    world.files.make_directory(disk)
    world.host.mounts.mount_tmpfs(disk, MIB, 0o755)
    if disk == "/mnt/linked":
        world.files.make_directory(f"{disk}/pods")
        world.files.put("/etc/kubernetes/kubelet.conf", "")
        world.files.link(f"{disk}/pods", FOLDER)
    source = await running_web(world)
    world.host.mounts.unmount(disk)
    if disk == "/mnt/linked":
        world.files.link(f"{disk}/pods", FOLDER)  # in place of the periodic look
    await asyncio.sleep(60)
    assert (len(source.lists), source.report().file) == (1, FOLDER)

    again = Source(world, remembered=source.stop())
    await asyncio.sleep(60)
    assert again.lists == []

    world.files.remove(FOLDER)
    world.files.make_directory(FOLDER)
    await settle()
    assert (again.lists, again.pods.reports()) == ([[]], [])


@pytest.mark.parametrize("operation", ["names", "read"])
@simulated
async def test_what_cannot_be_read_is_not_taken_for_absent(world, monkeypatch, operation):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    source = await running_web(world)
    monkeypatch.setattr(world.files, operation, fail)
    world.files.put(WEB, text(version="2"))
    world.files.put(f"{FOLDER}/.hidden.yaml", "")  # which has the directory listed
    world.files.remove(f"{FOLDER}/.hidden.yaml")
    await asyncio.sleep(60)
    assert (len(source.lists), source.rejected) == (1, 1)
    assert "Input/output error" in source.report().problems[0].message


@pytest.mark.parametrize(
    "backup", ["web.yaml.bak", "web.yaml~", "#web.yaml#", "web.old.yaml", "web copy.yaml"]
)
@simulated
async def test_the_real_manifest_wins_over_a_backup_and_the_clash_is_reported(world, backup):
    world.files.put(f"{FOLDER}/{backup}", text())
    source = Source(world)
    await settle()
    assert "looks like a backup" in source.report().problems[0].message

    world.files.put(WEB, text(version="2"))
    await settle()
    assert source.history[-1] == ["web-node app:2"]
    assert (source.report().file, source.rejected) == (f"{FOLDER}/{backup}", 1)
    assert f"also in {WEB}" in source.report().problems[0].message


@simulated
async def test_a_backup_does_not_take_over_from_a_broken_manifest(world):
    source = await running_web(world)
    world.files.put(f"{WEB}.bak", text(version="0"))
    world.files.put(WEB, "broken")
    await settle()
    assert (len(source.lists), source.rejected) == (1, 2)


@simulated
async def test_of_two_files_with_one_pod_name_the_running_one_stays(world):
    source = await running_web(world)
    world.files.put(f"{FOLDER}/a.yaml", text(version="2"))
    await settle()
    assert (len(source.lists), source.report().file) == (1, f"{FOLDER}/a.yaml")
    world.files.remove(WEB)
    await settle()
    assert (source.history[1:], source.rejected) == ([["web-node app:2"]], 0)


@simulated
async def test_two_pods_never_share_a_uid(world):
    for name in ("a", "b"):
        world.files.put(f"{FOLDER}/{name}.yaml", text(name, uid="same"))
    source = Source(world)
    await settle()
    assert (source.history, source.rejected) == ([["a-node app:1"]], 1)


@simulated
async def test_the_path_may_be_one_file(world):
    source = await running_web(world, path=WEB)
    world.files.remove(WEB)
    await settle()
    assert source.history[1:] == [[]]


@simulated
async def test_a_link_is_followed_and_keeps_its_pod_when_it_breaks(world):
    world.files.put("/srv/web.yaml", text())
    world.files.make_directory(FOLDER)
    world.files.link("/srv/web.yaml", WEB)
    source = Source(world, path=f"{FOLDER}/")
    await settle()
    world.files.link("/srv/absent.yaml", WEB)
    await settle()
    assert source.history == [["web-node app:1"]]
    assert source.report().problems[0].message == "the link leads nowhere"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 10))


@pytest.mark.parametrize(
    ("name", "content", "rejected", "expected"),
    [
        (".db.yaml", text("db"), False, "hidden files are skipped"),
        ("old/db.yaml", text("db"), False, "subdirectories are not read"),
        ("bomb.yaml", BOMB, True, "what its aliases expand to"),
        ("big.yaml", None, True, "larger than 10 MiB"),
        ("db\x1b[2J\udcff.yaml", text("db"), True, "not printable"),
    ],
    ids=["hidden", "subdirectory", "bomb", "big", "name"],
)
@simulated
async def test_a_file_that_gives_no_pod_is_reported(world, name, content, rejected, expected):
    source, path = await running_web(world), f"{FOLDER}/{name}"
    world.files.put(path, content) if content else world.files.allocate(path, 10 * MIB + 1)
    await settle()
    assert (len(source.lists), source.report().rejected, source.rejected) == (1, rejected, rejected)
    (event,) = world.journal.events()
    assert expected in event.message and event.message.isprintable()


@simulated
async def test_only_the_first_document_runs_and_the_rest_is_pointed_out(world):
    world.files.put(WEB, f"{text()}---\n{text('db')}")
    source = Source(world)
    await asyncio.sleep(MOMENT)
    assert source.history == [["web-node app:1"]]
    assert source.report().problems[0].line == text().count("\n") + 2


@simulated
async def test_an_unchanged_file_is_parsed_and_reported_once(world, monkeypatch):
    parsed, parse = [], directory.parse_first_document
    monkeypatch.setattr(
        directory, "parse_first_document", lambda *given: parsed.append(given[1]) or parse(*given)
    )
    world.files.put(WEB, "broken")
    Source(world)
    for name in "abc":
        await settle()
        world.files.put(f"{FOLDER}/{name}", text(name))
    await settle()
    assert parsed.count(WEB) == 1
    assert [event.count for event in world.journal.events()] == [1]


AWAY, HIDDEN, DRAFT = "/etc/kubernetes/web.yaml", f"{FOLDER}/.web", "/etc/kubernetes/draft"
HANDLINGS = {  # whether it restarts the pod, and the steps
    "moved-out-and-back": (True, [("rename", WEB, AWAY), ("rename", AWAY, WEB)]),
    "hidden-and-back": (True, [("rename", WEB, HIDDEN), ("rename", HIDDEN, WEB)]),
    "renamed-and-back": (True, [("rename", WEB, f"{WEB}.bak"), ("rename", f"{WEB}.bak", WEB)]),
    "hidden-out-and-back": (True, [("rename", WEB, HIDDEN), ("rename", HIDDEN, AWAY), ("rename", AWAY, WEB)]),
    "removed-and-copied": (True, [("remove", WEB), ("put", WEB, text())]),
    "copied-in-halves": (True, [("remove", WEB), ("put", WEB, "apiVersion: v1"), ("put", WEB, text())]),
    "replaced-atomically": (False, [("put", DRAFT, text()), ("rename", DRAFT, WEB)]),
    "emptied-and-written": (False, [("put", WEB, ""), ("put", WEB, text())]),
    "back-but-invalid": (False, [("remove", WEB), ("put", WEB, "broken")]),
    "saved-with-a-backup": (False, [("rename", WEB, f"{WEB}~"), ("put", WEB, text()), ("remove", f"{WEB}~")]),
    "saved-by-two-renames": (
        False,
        [("put", f"{WEB}.tmp", text()), ("rename", WEB, HIDDEN), ("rename", f"{WEB}.tmp", WEB)],
    ),
    "backup-made-anew": (
        False,
        [("put", f"{WEB}~", text()), ("remove", f"{WEB}~"), ("put", f"{WEB}~", text())],
    ),
}


@pytest.mark.parametrize(("path", "pause"), [(FOLDER, 0), (FOLDER, 0.5), (WEB, 0)])
@pytest.mark.parametrize("handling", HANDLINGS)
@simulated
async def test_only_a_manifest_that_was_away_restarts_its_pod(world, handling, path, pause):
    source, (restarts, steps) = await running_web(world, path=path), HANDLINGS[handling]
    for operation, *arguments in steps:
        getattr(world.files, operation)(*arguments)
        if pause:
            await asyncio.sleep(pause)
    await settle()
    ((pod,),) = source.lists
    assert source.restarted == [pod.uid] * restarts


@pytest.mark.parametrize(("seconds", "version"), [(0.1, "2"), (SETTLE_SECONDS + 1, "1")])
@simulated
async def test_a_pod_that_starts_anew_anyway_is_not_restarted_as_well(world, seconds, version):
    source = await running_web(world)
    world.files.remove(WEB)
    await asyncio.sleep(seconds)
    world.files.put(WEB, text(version=version))
    await settle()
    assert (source.history[-1], source.restarted) == ([f"web-node app:{version}"], [])


@simulated
async def test_a_directory_that_hangs_stops_no_pod_and_is_read_once_it_answers(world):
    source = await running_web(world)
    recover = world.host.hang(FOLDER)
    world.files.put(WEB, text(version="2"))
    await asyncio.sleep(60)
    assert (len(source.lists), source.report().file) == (1, FOLDER)
    assert "does not answer" in source.report().problems[0].message
    recover()
    await asyncio.sleep(10)
    assert (source.history[1:], source.pods.reports()) == ([["web-node app:2"]], [])


@simulated
async def test_a_file_that_hangs_keeps_its_pod_and_the_others_are_still_read(world):
    world.files.put("/share/web.yaml", text())
    world.files.make_directory(FOLDER)
    world.files.link("/share/web.yaml", WEB)
    source = Source(world)
    await settle()
    world.host.hang(WEB)
    world.files.put(f"{FOLDER}/db.yaml", text("db"))
    await asyncio.sleep(15)
    assert (source.history[-1], source.report().file) == (["db-node app:1", "web-node app:1"], WEB)
    world.files.put(f"{FOLDER}/cache.yaml", text("cache"))
    await asyncio.sleep(MOMENT)
    assert len(source.lists[-1]) == 3


@simulated
async def test_a_link_is_read_again_when_an_entry_on_its_way_changes(world):
    for version in "12":
        world.files.put(f"/versions/{version}/web.yaml", text(version=version))
    world.files.make_directory(FOLDER)
    world.files.link("/versions/1", f"{FOLDER}/..data")
    world.files.link("..data/web.yaml", WEB)
    source = Source(world)
    await settle()
    world.files.link("/versions/2", f"{FOLDER}/..data")
    await settle()
    assert [[each.split()[1] for each in pods] for pods in source.history] == [["app:1"], ["app:2"]]


@simulated
async def test_a_rejected_file_that_goes_while_its_directory_fails_is_reported_no_more(world, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    world.files.put(WEB, "broken")
    source = Source(world)
    await asyncio.sleep(MOMENT)
    assert source.report().file == WEB
    monkeypatch.setattr(world.files, "info", fail)
    await settle()
    assert source.report().file == FOLDER
    monkeypatch.undo()
    world.files.remove(WEB)
    await asyncio.sleep(60)
    assert (source.pods.reports(), source.pods.has_rejected()) == ([], False)
