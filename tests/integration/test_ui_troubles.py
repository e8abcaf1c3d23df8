"""The status page in Chromium while things go wrong: pods, pulls, disks, settings, the runtime, the agent."""

import json
import re
import signal

import pytest

from nodeagent.client import AgentClient
from nodeagent.lab.blueprint import MANIFESTS, Options
from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.browser import PATIENCE_SECONDS, Browser
from tests.support.lab import MIB, Lab
from tests.support.machine import require_lab
from tests.support.status_page import broken_chips, is_greyed, opened, overflow, simulated_agent

SETTINGS = {
    "healthzPort": 10348,
    "syncFrequency": "50s",
    "imageMaximumGCAge": "3h",
    "imageMinimumGCAge": "1s",
    "evictionHard": {"nodefs.available": "10%", "imagefs.available": "15%", "imagefs.inodesFree": "5%"},
    "evictionPressureTransitionPeriod": "1s",
    "nodeagent": {"allowPressureOverrides": True},
}
UNPUSHED = "localhost:5000/team/app:1"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture(scope="module")
def node():
    """Three disks, a registry, and a pod in each kind of trouble."""
    require_lab()
    with Lab(Options(node_disk=64 * MIB, image_disk=96 * MIB, snapshot_disk=128 * MIB)) as lab:
        lab.registry = lab.start_registry()
        lab.add_image("localhost/spare:1", user="65534")
        never = {"readinessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 60}}
        root = {"securityContext": {"runAsNonRoot": True}}
        for manifest in (
            pod("able"),
            pod("crashing", "echo out of luck; exit 3"),
            pod("rooted", container=root),  # for the longest of status words
            pod("unready", container=never),
            pod("wobbly", "sleep 40; exit 1"),
        ):
            lab.add_manifest(manifest["metadata"]["name"], manifest)
        yield LabAgent(lab).start(settings=SETTINGS)


@pytest.fixture(scope="module")
def tab(browser, node):
    with opened(browser, node.socket) as page:
        yield page


@pytest.fixture
def page(tab):
    tab.resize(1280)
    tab.reload()
    tab.wait_for_text("#pods", "able-lab")
    return tab


def until(condition, what):
    return wait_until(condition, what, PATIENCE_SECONDS)


def explain(page, name, wanted):
    page.wait_for_text("#pods", name)
    page.click("#pods button", name)
    page.wait_for_text("#why", wanted)


def test_a_failed_pull_names_the_registrys_answer_and_ends_when_the_image_is_pushed(node, page):
    node.lab.add_manifest("puller", pod("puller", container={"image": UNPUSHED, "imagePullPolicy": "Always"}))
    explain(page, "puller-lab", "not found")
    page.wait_for_text("#why .chip.bad", "Image")
    assert UNPUSHED in page.text("#why")
    page.wait_for_text("#decisions .warning", UNPUSHED)
    node.lab.registry.push("team/app:1")
    page.wait_for_text("#why", "The pod is running and ready")
    page.wait_for_text("#images", UNPUSHED)


def test_filters_find_what_is_shown_unset_settings_and_flags(page):
    page.wait_for_text("#pods", "Not ready")
    page.wait_for_text("#pods tr:has([data-why*=able-lab])", "1/1 ready")
    page.wait_for_text("#pods", "CreateContainerConfigError")
    page.fill("#pod-filter", "not ready")
    assert {"unready-lab", "rooted-lab"} <= set(page.each("#pods button"))
    assert "able-lab" not in page.text("#pods")
    page.fill("#pod-filter", "1/1 ready")
    assert "able-lab" in page.text("#pods") and "unready-lab" not in page.text("#pods")

    page.wait_for_text("#images", "localhost/spare:1")
    page.fill("#image-filter", "sandbox image")
    assert page.each("#images button") == ["localhost/pause:1"]

    page.wait_for_text("#settings", "syncFrequency")
    for typed, field, value in (
        ("--minimum-image-ttl-duration", "imageMinimumGCAge", "1s"),
        ("--image-gc-high-threshold=70", "imageGCHighThresholdPercent", "85"),
        ("--minimum_image_ttl_duration 5m", "imageMinimumGCAge", "1s"),
        ("--v=2", "logging.verbosity", "0"),
        ("--eviction-hard", "evictionHard.nodefs.available", "10%"),
        ("evictionSoftGrace", "evictionSoftGracePeriod", "not set"),
        ("evictionHard.nodefs.av", "evictionHard.nodefs.available", "10%"),
        ("50s", "syncFrequency", "50s"),
    ):
        page.fill("#setting-filter", typed)
        assert page.each(f"#settings [data-key='{field}'] code") == [value], typed
        assert len(page.each("#settings tbody tr")) < 5


def test_the_node_is_not_called_healthy_while_its_diagnosis_finds_fault(page):
    page.wait_for_text("#tiles [data-key=Node]", "1 problem Pods are in trouble.")


def test_selecting_text_neither_closes_the_panel_nor_opens_it(page):
    def selects_the_name():  # it is missed if the page shifts under the pointer
        name = page.box("#pods button")
        page.drag((name["left"] + 1, name["top"] + 8), (name["right"] - 1, name["top"] + 8))
        return page.run("getSelection().toString()") == "able-lab"

    page.fill("#pod-filter", "able-lab")
    until(selects_the_name, "the name to be selected")
    assert page.each("#why", "it.open") == [False]

    explain(page, "able-lab", "The pod is running and ready")
    cause = page.box("#why .cause")
    inside, outside = ((cause["left"] + offset, cause["top"] + 8) for offset in (60, -100))
    page.drag(inside, outside)
    assert page.each("#why", "it.open") == [True]
    assert page.run("getSelection().toString()")
    page.drag(outside, inside)
    page.drag(outside, outside, clicks=2)  # the rest of a double click on the name
    assert page.each("#why", "it.open") == [True]
    page.drag(outside, outside)
    assert page.each("#why", "it.open") == [False]


def test_a_selection_outlasts_the_ages_that_change_around_it(page):
    page.wait_for_text("#images", "never used in")
    reason = "#images tbody tr:has([data-why*=spare]) small"
    before = page.text(reason)
    page.each(reason, "getSelection().setBaseAndExtent(it.firstChild, 0, it.firstChild, 10)")
    until(lambda: page.text(reason) != before, "the image to age")
    assert page.run("getSelection().toString()") == "never used"


def test_the_panel_leads_to_the_pod_of_a_corrected_manifest(node, page):
    node.lab.add_manifest("typo", "apiVersion: v1\nkind: Pod\nmetadata: {name: typo}\nspec: {}\n")
    page.wait_for_text("#warnings", "typo.yaml")
    page.click("#warnings button", f"{MANIFESTS}/typo.yaml")
    page.wait_for_text("#why", "The manifest is rejected")
    for manifest, wanted in (
        (pod("typo", "exit 3"), "code 3"),
        (pod("typo", "exit 4"), "code 4"),
        (pod("renamed"), "The pod is running and ready"),
    ):
        node.lab.add_manifest("typo", manifest)
        name = f"{manifest['metadata']['name']}-lab"
        page.wait_for_text("#why .successor", name)
        page.click("#why .successor button")
        page.wait_for_text("#why", wanted)
        assert (page.text("#why-title"), page.text("#why .successor")) == (f"default/{name}", "")


def test_each_disk_has_a_card_with_every_threshold_that_a_banner_can_name(node, page):
    def cards():
        return dict(page.each("#disks .disk", "[it.dataset.key, it.innerText]"))

    until(lambda: len(cards()) == 3, "three disks")
    node.cli("pressure", "set", "imagefs.inodesFree=1%")
    page.wait_for_text("#warnings", "DiskPressure")
    said = re.search(r"(\S+) on (\S+) fell below the hard threshold of (\S+)", page.text("#warnings"))
    assert f"{said[1]} < {said[3]}" in cards()[said[2]]
    assert [disk for disk, text in cards().items() if "reached" in text] == [said[2]]
    page.wait_for_text("#removals", "localhost/spare:1")
    node.cli("pressure", "clear")
    until(lambda: "DiskPressure" not in page.text("#warnings"), "the pressure to end")
    shown = node.client.status().pressure.signals
    rules = [(s.mountpoint, f"{s.signal} < {t.value}") for s in shown for t in s.thresholds if s.mountpoint]
    assert len(rules) > 3
    assert [rule for disk, rule in rules if rule not in cards()[disk]] == []


@pytest.mark.parametrize("width", [375, 700, 1024])
def test_chips_stay_whole_and_plots_keep_their_labels(page, width):
    page.wait_for_text("#pods", "CreateContainerConfigError")
    page.wait_for_text("#images", "localhost/pause:1")
    page.resize(width)
    assert (broken_chips(page), overflow(page)) == ([], 0)
    assert "CPU" in page.text("#pods table") and "Memory" in page.text("#pods table")
    assert "+3h" in page.text("#images table")


def test_a_reload_marks_what_needs_a_restart_and_a_refusal_stands_out(node, page):
    def row(field):
        return page.text(f"#settings [data-key={field}]")

    page.wait_for_text("#settings [data-key=syncFrequency]", "50-test.conf:4")
    moved = {"maxPods": 50, "podPidsLimit": -1} | SETTINGS | {"healthzPort": 10448}
    node.reload(moved)
    page.wait_for_text("#settings [data-key=healthzPort]", "needs a restart")
    assert "10348" in row("healthzPort") and "10448" in row("healthzPort")
    assert re.findall(r"50-test.conf:(\d+)", row("healthzPort")) == ["5"]
    assert "50-test.conf:6" in row("syncFrequency") and "restart" not in row("syncFrequency")
    page.wait_for_text("#warnings .chip.warn", "Restart needed")

    node.reload(moved | {"maxPods": "many"})
    page.wait_for_text("#warnings .chip.bad", "Reload refused")
    page.wait_for_text("#settings .bad", "refused")
    assert page.text("#warnings").count("50-test.conf:3: maxPods") == 1
    assert "Restart needed" in page.text("#warnings")
    assert "The reload was refused" in " ".join(node.cli("status").stderr.split())

    node.reload(SETTINGS)
    until(
        lambda: not re.search("refused|(?i:restart)", page.text("#warnings, #settings .chip")),
        "the all-clear",
    )


def test_a_pod_that_crashes_every_40_seconds_is_trouble_in_between_too(node, page):
    def running_again():
        if "CrashLoopBackOff" in page.text("#pods tr:has([data-why*=wobbly])"):  # which can last minutes
            node.cli("retry", "wobbly", check=False)
        rows = page.each("#pods tbody tr")
        return any(re.search(r"(?s)wobbly.*1/1 ready.* restart", row) for row in rows) and rows

    names = [row.split()[0] for row in until(running_again, "the pod to be ready after a crash")]
    assert names.index("wobbly-lab") < names.index("able-lab")


def test_a_runtime_outage_is_named_and_what_it_hides_is_greyed(node, page):
    page.wait_for_text("#images", "localhost/pause:1")
    node.lab.containerd.send_signal(signal.SIGSTOP)
    try:
        page.wait_for_text("#tiles", "No runtime")
        assert is_greyed(page, "#images table")  # though the question about them has not failed yet
        node.lab.containerd.kill()
        page.wait_for_text("#warnings .chip.bad", "Runtime")
        page.wait_for_text("#images", "cannot list images")
        assert page.text("#link") == "Live" and "? Network" in page.text("#tiles")
        assert is_greyed(page, "#images table") and is_greyed(page, "#pods table")
        assert not is_greyed(page, "#images .note.bad") and not is_greyed(page, "#warnings")
        page.click("#tiles button", "Diagnose")
        page.wait_for_text("#why .finding:first-child", "RuntimeDown")
        page.press("Escape")
    finally:
        node.lab.containerd.kill()
        node.lab.start_containerd()
    page.wait_for_text("#tiles", "✓ Runtime")
    until(lambda: not is_greyed(page, "#images table") and not is_greyed(page, "#pods table"), "colour")


def test_an_open_panel_promises_nothing_once_the_agent_has_died(node, page):
    explain(page, "crashing-lab", "Next")
    node.kill()
    try:
        page.wait_for_text("#why", "The agent does not answer")
        assert is_greyed(page, "#why .cause")
        assert "Next" not in page.text("#why")
    finally:
        node.start(settings=SETTINGS)
    page.wait_for_text("#why", "Next")
    assert not is_greyed(page, "#why .cause")


def test_an_agent_that_hangs_is_noticed_before_the_relay_gives_up(node, page):
    explain(page, "crashing-lab", "Next")
    node.process.send_signal(signal.SIGSTOP)
    try:
        page.wait_for_text("#why", "The agent has been silent")
        assert is_greyed(page, "#why .cause") and "Next" not in page.text("#why")
    finally:
        node.process.send_signal(signal.SIGCONT)
    page.wait_for_text("#link", "Live")


def test_a_page_that_is_reloaded_during_an_outage_comes_back_by_itself(node, page):
    node.kill()
    try:
        page.reload()
        page.wait_for_text("#outage", "The agent does not answer")
    finally:
        node.start(settings=SETTINGS)
    page.wait_for_text("#pods", "able-lab")


def test_a_removal_and_a_failing_pod_stay_in_reach_on_a_busy_node(browser, tmp_path):
    def add(name, **container):
        manifest = pod(name, container=container)
        (main,) = manifest["spec"]["containers"]
        manifest["spec"]["containers"] = [main | {"name": f"c{number}"} for number in range(6)]
        (tmp_path / f"manifests/{name}.json").write_text(json.dumps(manifest))

    head = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    settings = {"maxPods": 200, "imageMinimumGCAge": "1s", "imageMaximumGCAge": "2s"}
    (tmp_path / "10.conf").write_text(json.dumps(head | settings))
    with simulated_agent(tmp_path, "--config-dir", tmp_path) as socket, opened(browser, socket) as page:
        add("brief", image="registry.example/old:1")
        page.wait_for_text("#tiles", "1 of 1 ready")
        page.wait_for_text("#tiles", "Healthy")
        (tmp_path / "manifests/brief.json").unlink()
        page.wait_for_text("#removals", "registry.example/old:1")
        for number in range(125):
            add(f"many-{number}")
        add("zz", image="registry.example/absent:1", imagePullPolicy="Never")
        page.wait_for_text("#tiles", "125 of 126 ready")
        assert "Starting" not in {event.reason for event in AgentClient(socket).events()}  # pushed out
        page.reload()
        page.wait_for_text("#tiles", "1 failing")
        assert len(page.each("#tiles .dots .bad", "1")) == 1

        page.wait_for_text("#decisions", "earlier ones")
        page.fill("#decision-filter", "old:1 removed")
        assert page.each("#decisions li b") == ["ImageRemoved"]
        page.click("#removals button", "registry.example/old:1")
        page.wait_for_text("#why", "The agent removed the image")
        assert "imageMaximumGCAge is 2s" in page.text("#why")


def test_a_node_of_a_cluster_shows_its_pods_and_the_loss_of_the_api_server(browser, cluster):
    agent = cluster.agent().start()
    cluster.wait_for_node()
    cluster.run_pod(pod("member"))
    with opened(browser, agent.socket) as page:
        page.wait_for_text("#tiles", "✓ Cluster")
        explain(page, "member", "The pod is running and ready")
        page.press("Escape")
        cluster.stop_api_server()
        page.wait_for_text("#tiles", "Cluster trouble")
        page.wait_for_text("#warnings .chip.bad", "Cluster")
        assert "Running" in page.text("#pods") and not is_greyed(page, "#pods table")
        cluster.start_api_server()
        page.wait_for_text("#tiles", "✓ Cluster")
