"""staticPodURL, in the whole agent on virtual time."""

import asyncio
import json

import pytest
import yaml

from nodeagent.pods.manifests.url_source import shown_url
from nodeagent.sim.api.server import SimApiServer
from tests.support.pods import NODE_NAME, manifest
from tests.support.sim import HOUR, MINUTE, simulated, until
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import PODS

URL = "https://me:hunter2@pods.test/node?key=hunter2"


class Site:
    def __init__(self, answer):
        self.answer, self.asked = answer, 0

    async def __call__(self, url, headers, limit):
        self.asked += 1
        if isinstance(failure := self.answer, OSError):
            await asyncio.sleep(10)
            raise failure
        return self.answer if isinstance(self.answer, bytes) else json.dumps(self.answer).encode()


def pod_list(*items):
    return {"apiVersion": "v1", "kind": "PodList", "items": list(items)}


async def start(world, answer, api=None):
    world.configure(pods={"static_url": URL})
    world.files.make_directory(world.settings.value.root_dir)
    site = Site(answer)
    return await SimAgent(world, api, download=site).start(), site


def runs(agent, *names):
    return [agent.container(name).container_id for name in names]


def reported(agent):
    return " ".join(str(problem) for report in agent.built.pods.manifests() for problem in report.problems)


@simulated
async def test_a_pod_or_a_list_is_followed_and_only_what_changed_is_restarted(world):
    agent, site = await start(world, manifest("a"))
    await agent.until("a")
    pod, first = agent.view("a").pod, runs(agent, "a")
    assert pod.metadata.annotations["kubernetes.io/config.source"] == "http"
    assert pod.source == "https://pods.test/node" and not pod.spec.tolerations

    bare = {key: manifest("b")[key] for key in ("metadata", "spec")}
    site.answer = b"\xef\xbb\xbf" + yaml.safe_dump(pod_list(manifest("a"), bare), line_break="\r\n").encode()
    await agent.until("b")
    assert agent.view("a").pod == pod and runs(agent, "a") == first

    site.answer = pod_list(manifest("a", {"labels": {"new": "yes"}}))
    await until(
        lambda: not agent.view("b") and agent.view("a") and agent.view("a").pod.uid != pod.uid, MINUTE
    )
    await agent.until("a")
    before = site.asked
    await asyncio.sleep(200)
    assert site.asked - before == 10


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (OSError("the answer has status 503"), "cannot fetch it: the answer has status 503"),
        (b"<html>Please log in</html>", "neither a Pod nor a PodList"),
        (b"\n", "neither a Pod nor a PodList"),
        (b'{"kind": "PodList", "items": [', "pods.test/node:1"),
        (pod_list() | {"items": {"a": 1}}, "items: must be a list of pods"),
        (pod_list(*[{}] * 1001), "more than 1000 pods"),
        (
            b"apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: c}\n  spec:\n    containers: 7\n",
            "pods.test/node:6: items[0].spec.containers",
        ),
    ],
)
@simulated
async def test_a_bad_answer_removes_no_pod_not_even_over_a_restart(world, answer, cause):
    agent, site = await start(world, pod_list(manifest("a"), manifest("b")))
    agent.add("file")
    for name in ("a", "b", "file"):
        await agent.until(name)
    before, site.answer = runs(agent, "a", "b"), answer
    await asyncio.sleep(MINUTE)
    await agent.stop()
    agent.remove("file")
    await agent.start()
    await asyncio.sleep(2 * MINUTE)
    assert runs(agent, "a", "b") == before and agent.status("a").holds("Ready") and not agent.view("file")
    assert cause in reported(agent) and cause in str(*agent.problems())
    assert "hunter2" not in str(agent.core.journal.events()) and len(agent.messages("ManifestRejected")) == 1

    site.answer = manifest("b")
    await until(lambda: not agent.view("a"), MINUTE)
    assert runs(agent, "b") == before[1:] and not reported(agent) and not agent.problems()


@simulated
async def test_a_pod_without_its_record_stays_while_the_url_is_down(world):
    agent, site = await start(world, manifest("a"))
    await agent.until("a")
    process, uid = agent.process("a"), agent.view("a").pod.uid
    await agent.stop()
    world.files.remove(f"{world.settings.value.root_dir}/pods/{uid}/nodeagent.json")
    site.answer = OSError("down")
    await agent.start()
    await asyncio.sleep(HOUR)
    assert [container.state for container in agent.core.view.pod(uid).containers] == ["running"]
    site.answer = manifest("a")
    await agent.until("a")
    assert agent.process("a") is process


@simulated
async def test_its_pods_go_with_an_empty_answer_or_with_the_setting(world):
    agent, site = await start(world, b"")
    await until(lambda: "means no pods" in reported(agent), MINUTE)
    site.answer = manifest("a")
    await agent.until("a")
    site.answer = b""
    await until(lambda: not agent.core.manager.pods(), 2 * MINUTE)
    site.answer = manifest("a")
    await agent.until("a")
    await agent.stop()
    agent = await SimAgent(world).start()
    await asyncio.sleep(2 * MINUTE)
    assert not agent.core.manager.pods() and not agent.core.view.listing.value.pods


@simulated
async def test_one_name_runs_once_and_has_a_mirror_pod(world):
    api = SimApiServer(world.clock)
    agent, site = await start(world, pod_list(manifest("a"), manifest("a", {"labels": {"x": "y"}})), api)
    await agent.until("a")
    uid = agent.view("a").pod.uid
    assert "items[1]: an earlier pod has the same name" in reported(agent)
    agent.add("a")
    await asyncio.sleep(MINUTE)
    assert list(agent.core.view.listing.value.pods) == [uid]
    annotations = api.get(f"{PODS}/a-{NODE_NAME}")["metadata"]["annotations"]
    assert (annotations["kubernetes.io/config.source"], annotations["kubernetes.io/config.mirror"]) == (
        "http",
        uid,
    )
    site.answer = pod_list()
    await asyncio.sleep(2 * MINUTE)
    assert (await agent.until("a")) and not agent.view("a").pod.is_from_url


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://[::1]:81/a/b?mail=me@secret#x", "http://[::1]:81/a/b"),
        ("http://me:p@ss@host", "http://host"),
        ("http://me:pass/word@host/", "staticPodURL"),
        ("me:password@host", "staticPodURL"),
    ],
)
def test_what_is_shown_of_a_url_holds_no_secret(url, shown):
    assert shown_url(url) == shown
