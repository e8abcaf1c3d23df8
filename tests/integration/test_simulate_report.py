"""The report of `nodeagent simulate`, as Chromium shows it."""

import json
import subprocess
from itertools import pairwise

import pytest

from nodeagent.testing.agent import NODEAGENT
from tests.support.browser import Browser

# Every day a file fills the disk for two hours: `web` is evicted, and each `job` that comes is refused.
SCENARIO = """\
duration: 3d
node: {disk: 10Gi}
images: [{name: "registry.example/a-team/an-application-with-a-long-name:{1..2}", size: 100Mi}]
files: [{size: 9Gi, at: 6h, every: 1d, for: 2h}]
pods:
  - {name: web, image: "registry.example/a-team/an-application-with-a-long-name:1"}
  - {name: job, image: "registry.example/a-team/an-application-with-a-long-name:2", at: 20m, every: 1h, for: 1m, replace: false}
"""  # noqa: E501
DROP_IN = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
PERIOD = "evictionPressureTransitionPeriod"
BOX = "it.getBoundingClientRect().toJSON()"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    (folder / "s.yaml").write_text(SCENARIO)
    for name, period in (("slow", "15m"), ("quick", "5m")):
        (folder / name).mkdir()
        (folder / name / "10.conf").write_text(f"{DROP_IN}{PERIOD}: {period}\n")
    ways = {
        "comparison": ("--config-dir", "slow", "--compare", "quick"),
        "sweep": ("--sweep", f"{PERIOD}=15m,5m", "--sweep", "evictionHard.memory.available=100Mi,200Mi"),
    }
    answers = {}
    for name, arguments in ways.items():
        command = [*NODEAGENT, "simulate", "s.yaml", "-o", "json", "--report", f"{name}.html", *arguments]
        answers[name] = json.loads(
            subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
        )
    with Browser(folder) as browser:

        def opened(name, width=1280):
            page = browser.open((folder / f"{name}.html").as_uri())
            page.wait_for_text("body", "Where the kubelet differs")
            page.resize(width)
            assert page.complaints == []
            return page, answers[name]

        yield opened


def test_there_is_a_triangle_for_each_eviction_at_its_time_and_none_for_a_refusal(report):
    page, answer = report("comparison")
    totals = answer["runs"][0]["totals"]
    assert (totals["evictions"], totals["refusals"]) == (3, 6)
    plot = page.each(".run-0 .drawing", BOX)[0]
    middles = [box["x"] + box["width"] / 2 for box in page.each(".run-0 .eviction", BOX)]
    assert [round(72 * (x - plot["x"]) / plot["width"]) for x in middles] == [6, 30, 54]


def test_cards_name_each_run_and_the_better_one_below_the_settings_that_differ(report):
    page, _ = report("comparison")
    cards = [" ".join(text.split()) for text in page.each(".cards div")]
    assert "Time under pressure slow 6h45m quick 6h15m better" in cards
    assert "Pods evicted or preempted 3 the same in each run" in cards
    assert page.each("table")[0].split()[3:] == [
        PERIOD,
        "15m0s",
        "(slow/10.conf:3)",
        "5m0s",
        "(quick/10.conf:3)",
    ]
    assert page.each("table", BOX)[0]["bottom"] <= page.each(".cards", BOX)[0]["top"]


def test_each_run_has_one_colour_in_its_name_and_its_curves(report):
    page, _ = report("comparison")
    colours = [
        {
            *page.each(f".run.run-{number}", "getComputedStyle(it).color"),
            *page.each(f".run-{number} .curve", "getComputedStyle(it).stroke"),
        }
        for number in (0, 1)
    ]
    assert (len(colours[0]), len(colours[1])) == (1, 1)
    assert colours[0] != colours[1]


def test_a_sweep_is_plotted_with_the_unbeaten_in_a_colour_of_their_own(report):
    page, answer = report("sweep")
    times = [run["totals"]["timeUnderPressureSeconds"] for run in answer["runs"]]
    bars = ".sweep td[data-name='Time under pressure'] i"
    widths = page.each(bars, "it.getBoundingClientRect().width")
    assert [width / max(widths) for width in widths] == pytest.approx(
        [t / max(times) for t in times], abs=0.01
    )
    beaten, also_beaten, unbeaten, also_unbeaten = page.each(bars, "getComputedStyle(it).backgroundColor")
    assert beaten == also_beaten != unbeaten == also_unbeaten
    assert page.text("pre").strip() == answer["sweeps"][0]["dropIn"].strip()
    assert "every value of evictionHard.memory.available gives the same totals" in page.text(".warning")


@pytest.mark.parametrize("name", ["comparison", "sweep"])
@pytest.mark.parametrize("width", [390, 800, 1280])
def test_everything_can_be_read_without_scrolling_sideways(report, name, width):
    page, _ = report(name, width)
    screen = page.run("document.documentElement.clientWidth")
    assert page.run("document.documentElement.scrollWidth") == screen
    labels = [box for box in page.each("svg text", BOX) if box["width"]]
    assert [box for box in labels if box["left"] < 0 or box["right"] > screen or box["height"] < 11] == []
    ticks = [box for box in page.each(".images .tick", BOX) if box["width"]]
    assert [a for a, b in pairwise(ticks) if a["top"] == b["top"] and a["right"] > b["left"]] == []
    assert min(box["width"] for box in page.each(".timeline td:last-child", BOX)) > min(300, screen / 2)
    shown = page.each(":is(text.beside, .key span)", "it.getBoundingClientRect().width && it.textContent")
    assert "hard nodefs < 10%" in shown
    assert len(set(page.each(".run-0 .images .label", "it.firstChild.data"))) == 3
