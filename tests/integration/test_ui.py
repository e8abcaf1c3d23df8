"""The status page in Chromium, through `nodeagent ui`, with a real agent behind it."""

import asyncio
import json
import time

import pytest
from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.lab.blueprint import Options
from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.browser import Browser
from tests.support.cri_pods import CriPod
from tests.support.lab import MIB, Lab
from tests.support.machine import require_lab
from tests.support.status_page import opened, overflow, simulated_agent

MARKUP = "<img src=x onerror=document.title=1><script>document.title=1<!--"
MARKUP_NAME = "<img><script>alert(1)</script>"  # CNI plugins refuse a pod name with "="
SETTINGS = {
    "imageMaximumGCAge": "3h",
    "imageGCHighThresholdPercent": 70,
    "imageGCLowThresholdPercent": 60,
    "evictionHard": {"imagefs.available": "10%"},
    "providerID": MARKUP,
    "staticPodURLHeader": {"Authorization": ["hunter2"]},
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


async def start_foreign_pod(lab, name):
    """The runtime takes names that a manifest may not have."""
    async with CriRuntime(lab.endpoint, lab.endpoint, 60, False, CollectorRegistry()) as runtime:
        await CriPod(runtime, name, uid="guest", cgroup_parent="/guests/guest").start()


@pytest.fixture(scope="module")
def node():
    """An agent with a pod that spins, and markup wherever a user can put text."""
    require_lab()
    with Lab(Options(image_disk=128 * MIB)) as lab:
        lab.add_image("localhost/spare:1", user="65534")
        limits = {"resources": {"limits": {"cpu": "50m", "memory": "32Mi"}}}
        lab.add_manifest("busy", pod("busy", "while :; do :; done", limits))
        rude = pod("rude", f"echo '{MARKUP}'; exit 3")
        rude["metadata"]["annotations"] = {"note": MARKUP}
        lab.add_manifest("rude", rude)
        invalid = pod(MARKUP)
        invalid["metadata"]["labels"] = {MARKUP: MARKUP}
        lab.add_manifest("<b>bold.yaml", invalid)
        asyncio.run(start_foreign_pod(lab, f"{MARKUP_NAME}\u202e\u200f\U000e0041"))
        yield LabAgent(lab).start(settings=SETTINGS)


@pytest.fixture(scope="module")
def page(browser, node):
    with opened(browser, node.socket) as page:
        yield page


def test_the_address_works_in_one_browser_and_leaves_no_secret_within_reach(browser, page):
    assert page.run("[location.search, document.cookie]") == ["", ""]
    second = browser.open(page.address)
    second.wait_for_text("body", "For a new address, run 'nodeagent ui'")
    second.close()


def test_a_pod_that_spins_is_plotted_against_its_limit(page):
    page.wait_for_text("#pods", "busy-lab")
    page.click("#pods button", "busy-lab")
    page.wait_for_text("#why", "limit 50m")

    def points():
        return "".join(page.each("#why .cpu .curve", "it.getAttribute('d')")).count("L") + 1

    wait_until(lambda: points() >= 3 and page.each("#why .cpu .limit", "1"), "a curve near the limit", 90)
    assert "limit 32.0\xa0MiB" in page.text("#why")
    page.click("#close")
    assert page.each("#why", "it.open") == [False]


def test_a_disk_shows_its_marks_where_the_settings_put_them(page):
    disk = "#disks [data-key='/var/lib/containerd']"
    page.wait_for_text(disk, "imagefs.available < 10%")
    page.wait_for_text(disk, "Image GC starts")
    pins = page.each(f"{disk} circle", "[it.classList[1], it.getAttribute('cx')]")
    assert dict(pins) == {"low": "60%", "high": "70%", "hard": "90%"}


def test_an_unused_image_heads_for_removal_and_says_why(page):
    page.wait_for_text("#images", "stays")
    rows = {row.partition("\n")[0]: row for row in page.each("#images tbody tr")}
    assert "in 2h5" in rows["localhost/spare:1"] or "in 3h" in rows["localhost/spare:1"]
    assert "stays" in rows["localhost/pause:1"]
    page.click("#images button", "localhost/spare:1")
    page.wait_for_text("#why", "imageMaximumGCAge")
    assert page.text("#why-title") == "localhost/spare:1"
    page.press("Escape")


def test_settings_name_their_file_and_line_and_keep_secrets(page):
    page.wait_for_text("#settings [data-key=imageGCHighThresholdPercent]", "50-test.conf:4")
    assert "staticPodURLHeader" in page.text("#settings .note")
    assert "hunter2" not in page.run("document.documentElement.outerHTML")


def test_names_labels_and_messages_stay_text(page):
    page.wait_for_text("#warnings", "<b>bold.yaml")
    page.wait_for_text("#warnings", "<img src=x")
    page.wait_for_text("#decisions", "<img src=x")
    page.wait_for_text("#pods", f"{MARKUP_NAME}\\u202e\\u200f\\U000e0041")
    page.click("#pods button", MARKUP_NAME)
    page.wait_for_text("#why", "foreign")
    assert page.text("#why-title") == f"default/{MARKUP_NAME}\\u202e\\u200f\\U000e0041"
    page.press("Escape")
    page.click("#tiles button", "Diagnose")
    page.wait_for_text("#why", "<b>bold.yaml")
    page.press("Escape")
    page.wait_for_text("#settings", MARKUP)
    page.wait_for_text("#pods", "rude-lab")
    page.click("#pods button", "rude-lab")
    page.wait_for_text("#why pre", MARKUP)
    assert page.each("body img, body script") == []
    assert page.run("document.title") == "lab · nodeagent"
    page.press("Escape")


def test_the_keyboard_reaches_an_explanation_and_keeps_its_place(page):
    page.wait_for_text("#pods", "busy-lab")
    page.run("document.querySelector('#pod-filter').focus()")
    page.type("BUSY")
    page.press("Tab")
    page.press("Tab")
    assert page.each(":focus") == page.each("#pods button") == ["busy-lab"]
    page.press("Enter")
    page.wait_for_text("#why", "1/1 ready")
    page.press("Escape")
    before = page.each("#pods .cpu .curve", "it.getAttribute('d')")
    wait_until(lambda: page.each("#pods .cpu .curve", "it.getAttribute('d')") != before, "a new sample", 90)
    assert page.each(":focus") == ["busy-lab"]
    page.go(page.address)  # a spent address still serves the browser that spent it
    page.wait_for_text("#pods", "rude-lab")


def test_it_fits_a_phone_and_follows_the_colour_scheme(page):
    page.wait_for_text("#settings", "providerID")
    colours = set()
    for width, scheme in ((400, "dark"), (1280, "light")):
        page.resize(width)
        page.prefer(scheme)
        assert overflow(page) == 0
        colours.update(page.each("body", "getComputedStyle(it).backgroundColor"))
    assert len(colours) == 2


def test_a_hidden_page_asks_for_nothing(page):
    page.set_visible(False)
    asked = len(page.requests)
    time.sleep(5)  # what is awaited is that nothing happens, for longer than the page pauses between samples
    page.run("0")
    assert page.requests[asked:] == []
    page.set_visible(True)
    wait_until(lambda: page.run("1") and any("/top" in url for url in page.requests[asked:]), "sampling")


def test_it_says_when_the_agent_goes_away_and_goes_on_when_it_returns(node, page):
    page.wait_for_text("#pods", "busy-lab")
    node.kill()
    page.wait_for_text("#outage", "The agent does not answer")
    assert "busy-lab" in page.text("#pods")
    node.lab.add_manifest("late", pod("late"))
    soft = {
        "evictionSoft": {"imagefs.available": "99%"},
        "evictionSoftGracePeriod": {"imagefs.available": "1h"},
    }
    node.start(settings=SETTINGS | soft)
    page.wait_for_text("#pods", "late-lab")
    assert (page.text("#outage"), page.text("#link")) == ("", "Live")
    page.wait_for_text("#tiles", "Disk pressure")
    page.wait_for_text("#disks", "imagefs.available < 99% reached")


def test_an_empty_node_fills_with_110_pods(browser, tmp_path):
    thresholds = "--eviction-hard=nodefs.available<10%,imagefs.available<15%"
    with simulated_agent(tmp_path, thresholds) as socket, opened(browser, socket) as page:
        page.wait_for_text("#pods", "No pods.")
        for number in range(110):
            (tmp_path / f"manifests/{number}.json").write_text(json.dumps(pod(f"{'long' * 12}-{number}")))
        page.wait_for_text("#tiles", "110 of 110 ready")
        wait_until(lambda: len(page.each("#pods .memory .curve", "1")) == 110, "a plot for each pod", 90)
        (disk,) = page.each("#disks .disk")
        assert "nodefs.available < 10%" in disk and "imagefs.available < 15%" in disk
        page.resize(400)
        assert overflow(page) == 0
        page.relay.terminate()
        page.wait_for_text("#outage", "run it again for a new address")
        page.relay.wait()
