import pytest
from msgspec.structs import replace

from nodeagent.cri.requests import Mount
from tests.support.pods import container
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent, is_held_back

DATA = "registry.example/data:1"


def mounting(policy="IfNotPresent", **mount):
    mounts = [{"name": "data", "mountPath": "/data", **mount}]
    return {
        "containers": [container(volumeMounts=mounts, env=[{"name": "PART", "value": "models"}])],
        "volumes": [{"name": "data", "image": {"reference": DATA, "pullPolicy": policy}}],
    }


async def start(world):
    world.configure(gates=world.settings.value.gates | {"ImageVolume"})
    return await SimAgent(world).start()


@simulated
async def test_image_is_pulled_and_mounted_read_only(world):
    agent = await start(world)
    agent.add("web", **mounting(subPathExpr="$(PART)/small"))
    await agent.until("web")
    image_id = (await world.runtime.image(DATA)).id
    expected = Mount("/data", "", read_only=True, image_id=image_id, image_sub_path="models/small")
    config = agent.process("web").config
    assert config.mounts[0] == replace(
        expected, image=DATA, image_annotations=config.mounts[0].image_annotations
    )
    assert config.mounts[0].image_annotations["kubernetes.io/config.source"] == "file"


@simulated
async def test_an_image_can_be_recursively_read_only_and_its_pull_is_the_pods(world):
    world.runtime.description = replace(world.runtime.description, recursive_read_only_mounts=True)
    agent = await start(world)
    agent.add("web", **mounting(readOnly=True, recursiveReadOnly="Enabled"))
    await agent.until("web")
    assert agent.process("web").config.mounts[0].recursive_read_only
    assert {event.subject.container for event in agent.core.journal.events() if DATA in event.message} == {""}


@simulated
async def test_a_refused_sub_path_is_not_quoted_since_a_variable_may_hold_a_secret(world):
    agent = await start(world)
    spec = mounting(subPathExpr="$(PART)")
    spec["containers"][0]["env"][0]["value"] = "/open-sesame"
    agent.add("web", **spec)
    (message,) = await until(lambda: agent.messages("CreateContainerConfigError"))
    assert "subPathExpr" in message and "open-sesame" not in message


@simulated
async def test_pull_policy_never_waits_for_the_image(world):
    agent = await start(world)
    agent.add("web", **mounting("Never"))
    await until(lambda: agent.messages("ErrImageNeverPull"))
    assert await world.runtime.containers() == []
    world.runtime.preload(DATA)
    await agent.until("web")


@simulated
async def test_back_off_names_the_volumes_image(world):
    world.runtime.registry.refuse(DATA)
    agent = await start(world)
    agent.add("web", **mounting())
    await until(lambda: agent.messages("BackOff"))
    waiting = await until(
        lambda: (now := agent.container("web").state.waiting).reason != "ErrImagePull" and now.message and now
    )
    assert waiting.reason == "ImagePullBackOff"
    assert waiting.message.startswith(f'Back-off pulling image "{DATA}": ErrImagePull: ')


@simulated
async def test_gate_is_off_by_default(world):
    agent = await SimAgent(world).start()
    agent.add("web", **mounting())
    assert "feature gate ImageVolume" in (await agent.until("web", is_held_back)).message


@pytest.mark.parametrize(
    ("version", "sub_path", "phase"),
    [
        ("v2.0.5", "", "Pending"),
        ("2.1.9", "", "Running"),
        ("2.1.9", "etc", "Pending"),
        ("2.10.0", "etc", "Running"),
    ],
)
@simulated
async def test_containerd_has_them_from_2_1_and_sub_paths_from_2_2(world, version, sub_path, phase):
    world.runtime.description = replace(world.runtime.description, name="containerd", version=version)
    agent = await start(world)
    agent.add("web", **mounting(subPath=sub_path))
    assert (
        await agent.until("web", lambda status: status.phase != "Pending" or status.reason)
    ).phase == phase
