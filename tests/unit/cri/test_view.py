import asyncio

import pytest

from nodeagent.cri.errors import TimedOut
from nodeagent.cri.requests import ContainerConfig
from nodeagent.cri.state import OWNER_LABEL, POD_UID_LABEL, Change, RuntimeContainer, Sandbox, Transition
from nodeagent.cri.view import PodListing, RuntimeView
from tests.support.runtime_contract import BUSYBOX, Subject
from tests.support.sim import DAY, simulated, until


async def settled(world):
    """Returns a maker of pods, and the list of what the view tells from now on."""
    world.runtime.preload(BUSYBOX)
    await world.view.connected()
    await asyncio.sleep(5)
    heard = []
    world.view.subscribe(heard.append)
    return Subject(world.runtime), heard


def test_attempts_order_a_listing_even_if_the_clock_went_back():
    sandboxes = [Sandbox(f"s{n}", "p", "n", "u", n, True, created_at=100 - n) for n in (0, 1)]
    containers = [RuntimeContainer(f"c{n}", "s0", "main", n, "exited", 100 - n, "i") for n in (1, 2, 0)]
    listing = PodListing.of(sandboxes, containers)
    assert [each.id for each in (*listing.sandboxes, *listing.containers)] == ["s1", "s0", "c2", "c1", "c0"]


@simulated
async def test_only_a_listing_that_events_keep_current_rules_a_pod_out(world):
    maker, _ = await settled(world)
    assert not world.view.has_no_trace_of("new")  # no event has come yet
    await maker.sandbox(uid="other")
    await asyncio.sleep(1)
    assert world.view.has_no_trace_of("new") and not world.view.has_no_trace_of("other")
    world.view.look_again()
    assert not world.view.has_no_trace_of("new")
    await asyncio.sleep(1)
    with world.view.claim("new"):  # so the hint about it leads to no listing
        await maker.sandbox(uid="new")
        await asyncio.sleep(1)
        assert not world.view.has_no_trace_of("new")


@simulated
async def test_only_the_pod_that_changed_is_told_of(world):
    maker, _ = await settled(world)
    changing, _quiet = await maker.sandbox(uid="changing"), await maker.sandbox(uid="quiet")
    view, heard = RuntimeView(world.runtime), []  # not running, so that it hears no hints
    await view.refresh()
    view.subscribe(heard.append)
    container_id = await maker.start(changing)
    listing = await view.refresh()
    assert [container.id for container in listing.pods["changing"].containers] == [container_id]
    assert listing.pods["changing"].containers[0].image_id == (await world.runtime.image(BUSYBOX)).id
    await world.runtime.remove_sandbox(changing)
    assert list((await view.refresh()).pods) == ["quiet"]
    assert heard == [Change("pods", "changing")] * 2


@simulated
async def test_image_of_a_container_without_a_sandbox_is_still_in_use(world, monkeypatch):
    async def containers():
        return [RuntimeContainer("c", "gone", "main", 0, "exited", 1, "sha256:1")]

    monkeypatch.setattr(world.runtime, "containers", containers)
    listing = await RuntimeView(world.runtime).refresh()
    assert (listing.pods, listing.stray_image_ids) == ({}, {"sha256:1"})


@simulated
async def test_burst_of_changes_costs_few_listings_and_an_idle_day_none(world):
    maker, _ = await settled(world)
    calls = world.runtime.faults.calls
    calls.clear()
    for _ in range(50):
        await maker.sandbox()
    await asyncio.sleep(DAY)
    assert len(world.view.listing.value.pods) == 50
    assert calls["sandboxes"] <= 2
    assert calls["info"] == 0


@simulated
async def test_image_hints_are_passed_on_without_a_listing(world):
    _, heard = await settled(world)
    world.runtime.faults.calls.clear()
    world.runtime.preload("new")
    await asyncio.sleep(5)
    assert (heard, world.runtime.faults.calls["sandboxes"]) == ([Change("images")], 0)


@simulated
async def test_outage_keeps_the_last_listing_and_ends_soon_after_the_return(world):
    maker, _ = await settled(world)
    await maker.start(await maker.sandbox(uid="u"), ("sleep", "30"))
    await asyncio.sleep(1)
    world.runtime.stop()
    assert "cannot reach" in await until(lambda: world.view.error.value, within=1)
    waiting = world.start(world.view.connected())
    await asyncio.sleep(60)
    assert not waiting.done()
    assert world.view.listing.value.pods["u"].containers[0].state == "running"
    world.runtime.start()
    await asyncio.wait_for(waiting, 1)
    assert world.view.error.value == ""
    assert world.view.listing.value.pods["u"].containers[0].state == "exited"


@simulated
async def test_failure_is_retried_without_a_hint(world):
    world.runtime.faults.fail("info", TimedOut(), times=5)
    await until(lambda: world.view.error.value == "TimedOut")
    assert (await asyncio.wait_for(world.view.connected(), 10)).name == "simulated"


@simulated
async def test_burst_of_image_hints_is_passed_on_as_its_first_and_last(world):
    _, heard = await settled(world)
    for number in range(50):
        world.runtime.preload(f"new:{number}")
        await asyncio.sleep(0.001)
    assert heard == [Change("images")]
    await asyncio.sleep(5)
    assert heard == [Change("images")] * 2


@simulated
async def test_listing_in_another_order_is_the_same_listing(world, monkeypatch):
    maker, _ = await settled(world)
    await maker.sandbox(), await maker.sandbox()
    before, sandboxes = await world.view.refresh(), await world.runtime.sandboxes()

    async def backwards():
        return sandboxes[::-1]

    monkeypatch.setattr(world.runtime, "sandboxes", backwards)
    assert await world.view.refresh() is before


@simulated
async def test_recent_listing_lasts_a_tenth_of_a_second_from_its_beginning(world, monkeypatch):
    maker, _ = await settled(world)
    view, sandboxes = RuntimeView(world.runtime), world.runtime.sandboxes  # it hears no hints

    async def slowly(*uid):
        await asyncio.sleep(0.06)
        return await sandboxes(*uid)

    monkeypatch.setattr(world.runtime, "sandboxes", slowly)
    await view.refresh()
    await maker.sandbox(uid="new")
    assert not (await view.recent()).pods
    await asyncio.sleep(0.05)
    assert "new" in (await view.recent()).pods


@simulated
async def test_hint_during_a_listing_ends_its_reuse(world, monkeypatch):
    maker, _ = await settled(world)
    sandboxes = world.runtime.sandboxes

    async def overtaken():
        listed = await sandboxes()
        monkeypatch.undo()
        await maker.sandbox(uid="new")
        return listed

    monkeypatch.setattr(world.runtime, "sandboxes", overtaken)
    assert not (await world.view.refresh()).pods
    assert "new" in (await world.view.recent()).pods


async def ours(maker, uid):
    return await maker.sandbox(uid=uid, labels={POD_UID_LABEL: uid, OWNER_LABEL: "/var/lib/kubelet"})


def listings(world, monkeypatch):
    """The UID that each listing of sandboxes asks for from now on; empty for all."""
    asked, sandboxes = [], world.runtime.sandboxes
    monkeypatch.setattr(world.runtime, "sandboxes", lambda uid="": asked.append(uid) or sandboxes(uid))
    return asked


@simulated
async def test_hint_about_one_pod_lists_that_pod(world, monkeypatch):
    maker, _ = await settled(world)
    asked, sandbox_id = listings(world, monkeypatch), await ours(maker, "u")
    await until(lambda: world.view.pod("u").sandboxes)
    before = world.view.listing.value
    await world.runtime.remove_sandbox(sandbox_id)
    await until(lambda: not world.view.listing.value.pods)
    assert asked == ["u", "u"]
    assert list(before.pods) == ["u"], "a listing that someone holds never changes"


@simulated
async def test_claimed_pod_is_left_to_its_worker_until_the_claim_ends(world, monkeypatch):
    maker, heard = await settled(world)
    asked = listings(world, monkeypatch)
    with world.view.claim("u"):
        sandbox_id = await ours(maker, "u")
        await asyncio.sleep(5)
        assert (asked, heard) == ([], [Change("pods", "u", "sandboxes", Transition(sandbox_id, "started"))])
        assert await world.view.refresh_pod("u") == world.view.pod("u") != PodListing()
        assert len(heard) == 1, "the worker is not told of what it has seen itself"
        await world.runtime.remove_sandbox(sandbox_id)
    await until(lambda: not world.view.listing.value.pods)


@simulated
async def test_what_lacks_the_label_is_not_lost_by_a_listing_of_one_pod(world):
    maker, _ = await settled(world)
    await maker.sandbox(uid="by-hand", labels={})
    sandbox_id, image = await ours(maker, "u"), await world.runtime.image(BUSYBOX)
    await world.runtime.create_container(
        sandbox_id, ContainerConfig("c", image.id), maker.configs[sandbox_id]
    )
    before = await world.view.refresh()
    assert (len(before.pods["by-hand"].sandboxes), len(before.pods["u"].containers)) == (1, 1)
    for uid in before.pods:
        await world.view.refresh_pod(uid)
    assert world.view.listing.value == before


@pytest.mark.parametrize("slow_uid", ["", "u"], ids=["slow full listing", "slow listing of the pod"])
@simulated
async def test_older_answer_never_replaces_a_newer(world, monkeypatch, slow_uid):
    maker, _ = await settled(world)
    view, sandboxes, may_answer = RuntimeView(world.runtime), world.runtime.sandboxes, asyncio.Event()
    await view.refresh()
    await ours(maker, "other")

    async def overtaken(uid=""):
        listed = await sandboxes(uid)
        monkeypatch.undo()
        await may_answer.wait()
        return listed

    monkeypatch.setattr(world.runtime, "sandboxes", overtaken)
    slow = world.start(view.refresh_pod("u") if slow_uid else view.refresh())
    await until(lambda: world.runtime.sandboxes is not overtaken)
    await ours(maker, "u")
    await (view.refresh() if slow_uid else view.refresh_pod("u"))
    may_answer.set()
    await slow
    assert sorted(view.listing.value.pods) == ["other", "u"]


@simulated
async def test_listing_of_one_pod_never_passes_for_a_recent_full_one(world):
    maker, _ = await settled(world)
    view = RuntimeView(world.runtime)  # it hears no hints
    await view.refresh()
    await ours(maker, "u"), await ours(maker, "unheard")
    await view.refresh_pod("u")
    assert sorted((await view.recent()).pods) == ["u", "unheard"]
