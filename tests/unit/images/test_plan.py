import math
import random

import pytest

from nodeagent.config.settings import ImageGcSettings
from nodeagent.cri.state import Image
from nodeagent.host.seam import Disk
from nodeagent.images.keep import KeepList
from nodeagent.images.plan import ImageFacts, Protection, WatchedDisk, goals_for, judge, plan, rehearse
from nodeagent.images.records import ImageRecord, Moment

NOW = 10_000.0
POLICY = ImageGcSettings(minimum_age=120, maximum_age=600)


def image(name, seen, used=None, size=10, protection=None):
    """`seen` and `used` are seconds ago."""
    record = ImageRecord(Moment(NOW - seen, 0), None if used is None else Moment(NOW - used, 0))
    return ImageFacts(Image(name, size=size), record, protection)


def disk(available, capacity=1000):
    return WatchedDisk("/images", Disk(1, "/", capacity, available, capacity - available, 9, 9), "images", 0)


@pytest.mark.parametrize(
    ("facts", "state", "expires_in"),
    [
        (image("a", seen=119), "TooYoung", 481),
        (image("a", seen=120), "Unused", 480),
        (image("a", seen=599), "Unused", 1),
        (image("a", seen=600), "Expired", 0),
        (image("a", seen=5000, used=10), "Unused", 590),
        (image("a", seen=5000, used=700), "Expired", -100),
        (image("a", seen=5000, protection=Protection("Pinned", "pinned")), "Pinned", None),
    ],
)
def test_an_image_ages_from_its_last_use_or_else_its_first_sighting(facts, state, expires_in):
    decision = judge(facts, POLICY, NOW)
    assert (decision.state, decision.expires_at) == (state, None if expires_in is None else NOW + expires_in)


def test_without_a_maximum_age_nothing_comes_due():
    planned = plan([image("a", seen=1e9), image("b", seen=1)], [], ImageGcSettings(), NOW)
    assert (planned.expired, planned.next_due) == ((), math.inf)


@pytest.mark.parametrize(
    ("available", "capacity", "policy", "missing"),
    [
        (160, 1000, POLICY, []),
        (159, 1000, POLICY, [41]),
        (0, 1000, POLICY, [200]),
        (2000, 1000, POLICY, []),
        (0, 0, POLICY, []),
        (0, 1000, ImageGcSettings(high_percent=100), []),
        (0, 1000, ImageGcSettings(high_percent=100, maximum_age=600), [200]),
    ],
)
def test_the_marks_follow_the_kubelets_arithmetic(available, capacity, policy, missing):
    watched = disk(available, capacity)
    assert [goal.missing(watched.disk) for goal in goals_for([watched], policy)] == missing


def test_space_takes_the_longest_idle_first_and_counts_what_age_freed():
    images = [
        image("recent", seen=5000, used=200, size=30),
        image("never-used", seen=300, size=30),
        image("idle", seen=5000, used=400, size=30),
        image("expired", seen=700, size=30),
        image("young", seen=5, size=500),
    ]
    steps, unmet = rehearse(plan(images, goals_for([disk(120)], POLICY), POLICY, NOW))
    order = [(step.decision.image.id, step.cause) for step in steps]
    assert (order, unmet) == ([("expired", "age"), ("idle", "space"), ("never-used", "space")], [])
    assert steps[1].reason == "/ was 88% full (high threshold 85%, low 80%); unused for 6m40s"


def test_coming_of_age_is_a_deadline_only_while_space_is_wanted():
    young = [image("a", seen=20)]
    assert plan(young, [], POLICY, NOW).next_due == NOW + 580
    assert plan(young, goals_for([disk(0)], POLICY), POLICY, NOW).next_due == NOW + 100


def test_any_plan_spares_the_protected_and_young_and_takes_no_more_than_it_needs():
    chance = random.Random(7)
    causes = set()
    for _ in range(300):
        policy = ImageGcSettings(minimum_age=chance.choice([0, 120]), maximum_age=chance.choice([0, 600]))
        ages = {str(n): (seen := chance.randrange(1000), chance.randint(0, seen)) for n in range(12)}
        kept = set(chance.sample(sorted(ages), 4))
        images = [
            image(name, *age, chance.randrange(1, 60), Protection("Kept", "kept") if name in kept else None)
            for name, age in ages.items()
        ]
        available = chance.randrange(300)
        steps, unmet = rehearse(plan(images, goals_for([disk(available)], policy), policy, NOW))

        allowed = {name for name, (seen, _) in ages.items() if seen >= policy.minimum_age} - kept
        gone = [step.decision.image.id for step in steps]
        assert set(gone) <= allowed and len(set(gone)) == len(gone)
        assert {s.decision.image.id for s in steps if s.cause == "age"} == {
            name for name in allowed if 0 < policy.maximum_age <= ages[name][1]
        }
        assert [ages[name][1] for name in gone] == sorted((ages[n][1] for n in allowed), reverse=True)[
            : len(gone)
        ]
        free = available
        for step in steps:
            assert step.reason and (step.cause == "age" or (available < 160 and free < 200))
            free += step.decision.image.size
            causes.add(step.cause)
        assert bool(unmet) == (available < 160 and free < 200)
        assert not unmet or set(gone) == allowed
    assert causes == {"age", "space"}


ID, DIGEST = "sha256:" + "1a" * 32, "sha256:" + "2b" * 32
LISTED = Image(
    ID,
    ("docker.io/library/busybox:latest", "r.example:5000/team/app:v2"),
    (f"r.example:5000/team/app@{DIGEST}",),
)


@pytest.mark.parametrize(
    "entry",
    [
        *("busybox", " busybox:latest ", "docker.io/busybox", "busybox:*", "busy*", "library/*", "*"),
        *("r.example:5000/*", "*/app", "r.example:5000/team/app:v[0-9]"),
        *(ID, ID[:19], ID[7:], ID[7:19], DIGEST, f"r.example:5000/team/app:old@{DIGEST}"),
    ],
)
def test_the_keep_list_matches_by_any_name_pattern_or_id(entry):
    assert set(KeepList([entry]).matches(LISTED)) == {entry}


@pytest.mark.parametrize("entry", ["busybox:1", "busy", "app", "r.example/*", "team/*", "1a1a", "", "["])
def test_the_keep_list_matches_nothing_else(entry):
    assert KeepList([entry]).matches(LISTED) == []
