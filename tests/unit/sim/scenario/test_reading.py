import math

import pytest

from nodeagent.model.problem import Refusal
from nodeagent.sim.scenario.read import load_scenario, read_scenario, shipped_scenarios
from tests.support.scenarios import read
from tests.support.sim import DAY, GIB, HOUR, MIB

START = "duration: 2w\nimages:\n  - {name: 'app:{1..3}', size: 1Gi}\n"
POD = START + "pods:\n  - name: web\n    image: app:1\n"  # a further key is on line 7

MISTAKES = [
    ("", "s.yaml: the file is empty"),
    ("- a", 's.yaml:1: ["a"] is not a mapping'),
    ("seed: 1", "s.yaml:1: duration is missing"),
    ("duration: 30", "s.yaml:1: duration: 30 is not a duration"),
    ("duration: 53w", "s.yaml:1: duration: a scenario lasts at most 366d"),
    ("duration: 1d\nduration: 2d", "s.yaml:2: duration: the key is given twice"),
    ("duration: 1d\n---\nduration: 2d", "s.yaml:3: a file holds one scenario"),
    ("duration: 1d\nimage: []", "s.yaml:2: image: unknown key. Did you mean images?"),
    ("duration: 1d\npods: {name: a}", "s.yaml:2: pods: this is not a list"),
    ("duration: 1d\nnode:\n  layout: split-image", "s.yaml:3: node.layout: split-image has two disks"),
    ("duration: 1d\nnode:\n  disk: 100", "s.yaml:3: node.disk: 100 has no unit"),
    ("duration: 1d\nnode:\n  disk: 100GB", "s.yaml:3: node.disk: '100GB' is not a quantity; write 100Gi"),
    ("duration: 1d\nnode:\n  disk: {size: 1Gi, used: 2Gi}", "s.yaml:3: node.disk.used: this is more than"),
    ("duration: 1d\nnode:\n  hugePages: {2M: 1}", "s.yaml:3: node.hugePages.2M: unknown key"),
    ("duration: 1d\nnode:\n  hugePages: {1Gi: 8}", "s.yaml:3: node.hugePages: they take all of the free"),
    (START + "  - {name: 'big:1', size: 40Gi, present: true}", "node.disk: the images that are present"),
    (
        START + "  - {name: 'app:2', size: 1Gi}",
        "s.yaml:4: images[1].name: docker.io/library/app:2 is listed twice",
    ),
    (
        START + "  - {name: 'a:{1..999999}{1..999999}', size: 1Gi}",
        "s.yaml:4: images[1].name: a scenario has at most 2000",
    ),
    (
        START + "  - {name: b, size: 1Gi, layers: [bse]}\nlayers: {base: 1Gi}",
        's.yaml:4: images[1].layers[0]: no layer is called "bse". Did you mean base?',
    ),
    (
        START + "pods:\n  - name: web\n    image: app:{n}\n    every: 1d",
        "s.yaml:6: pods[0].image: docker.io/library/app:4 is not listed",
    ),
    (START + "pods:\n  - {name: ../x, image: 'app:1'}", 's.yaml:5: pods[0].name: "../x" is not a name'),
    (POD + "    evry: 1h", "s.yaml:7: pods[0].evry: unknown key. Did you mean every?"),
    (POD + "    every: 1s", "s.yaml:7: pods[0].every: this makes 1209600 pods, and the limit is 10000"),
    (POD + "    at: 3w", "s.yaml:7: pods[0].at: the scenario is over by then"),
    (POD + "    for: 2h..1h", 's.yaml:7: pods[0].for: "2h..1h" runs backwards'),
    (POD + "    memory:", "s.yaml:7: pods[0].memory: there is no value"),
    (POD + "    memory: 500m", 's.yaml:7: pods[0].memory: "500m" means thousandths of a byte; write 500Mi'),
    (POD + "    diskGrowth: 1Gi", 's.yaml:7: pods[0].diskGrowth: "1Gi" is not a rate'),
    (
        POD + "    requests: {cpu: 2}\n    limits: {cpu: 1}",
        "s.yaml:7: pods[0].requests.cpu: this is more than the limit",
    ),
    (
        POD + "  - {name: web, image: 'app:2'}",
        "s.yaml:7: pods[1].name: an earlier entry also makes a pod called web",
    ),
    (
        POD + "expect:\n  - pulls == 1\n  - evictons == 0",
        's.yaml:9: expect[1]: no total is called "evictons". Did you mean evictions?',
    ),
    (POD + "expect:\n  - evictions: 0", 's.yaml:8: expect[0]: {"evictions": 0} is not a comparison'),
    (POD + "expect:\n  - evictions of wbe == 0", 's.yaml:8: expect[0]: "wbe" matches no pod'),
    (POD + "expect:\n  - peakDisk < 90", 's.yaml:8: expect[0]: "90" is not a percentage'),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_names_its_line_and_key(text, message):
    with pytest.raises(Refusal) as refusal:
        read(text)
    assert message in str(refusal.value)


def test_a_repeat_lasts_until_the_next_unless_it_says_how_long():
    upgrades = read(START + "pods: [{name: web, image: 'app:{n}', at: 1d, every: 5d}]").pods
    assert [(run.name, run.images["main"][-5:], run.start, run.end) for run in upgrades] == [
        ("web-1", "app:1", DAY, 6 * DAY),
        ("web-2", "app:2", 6 * DAY, 11 * DAY),
        ("web-3", "app:3", 11 * DAY, math.inf),
    ]
    jobs = read(POD + "    every: 1d12h\n    until: 3d\n    for: 1h\n    replicas: 2").pods
    assert [(run.name, run.end / HOUR) for run in jobs] == [
        ("web-1-1", 1),
        ("web-1-2", 1),
        ("web-2-1", 37),
        ("web-2-2", 37),
    ]


def test_ranges_are_drawn_by_the_seed_and_not_by_the_rest_of_the_file():
    jobs = "  - {name: job, image: 'app:{1..3}', every: 1d, memory: 1Mi..1Gi}\n"

    def drawn(text):
        return [
            (run.images["main"], run.behaviour.memory) for run in read(text).pods if run.workload == "job"
        ]

    first = drawn(f"{START}pods:\n{jobs}")
    assert len({image for image, _ in first}) == 3
    assert all(MIB <= memory <= GIB for _, memory in first)
    assert drawn(POD + jobs) == first
    assert drawn(f"{POD}{jobs}seed: 2") != first


def test_a_file_saved_on_windows_reads_the_same():
    assert read_scenario(POD.replace("\n", "\r\n").encode("utf-8-sig"), "s.yaml") == read(POD)


def test_shipped_scenarios_are_found_by_name_and_carry_expectations():
    assert list(shipped_scenarios()) == ["ci-runner", "split-image", "weekly-upgrades"]
    assert all(load_scenario(name).expectations for name in shipped_scenarios())
    with pytest.raises(Refusal, match=r"Did you mean ci-runner\?"):
        load_scenario("ci-runer")


def test_a_node_has_huge_pages_only_if_it_says_so():
    assert read("duration: 1d").machine.huge_pages == {}
    assert read("duration: 1d\nnode: {hugePages: {2Mi: 512, 1Gi: 0}}").machine.huge_pages == {
        2 * MIB: 512,
        GIB: 0,
    }
