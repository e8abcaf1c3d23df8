import math
import random

import pytest

from nodeagent.config.settings import CgroupSettings, EvictionSettings, Settings, Threshold
from nodeagent.pressure.signals import CONDITIONS, RESOURCES, SignalObservation
from nodeagent.pressure.thresholds import Assessment, Rule, assess, rules_for
from tests.support.pressure import thresholds

MEMORY, NODEFS = "memory.available", "nodefs.available"


def amount(count):
    return Threshold(str(count), count)


def after(rules, *steps, transition=300):
    """Each step is a time and what is available of every signal."""
    assessment = Assessment()
    for now, available in steps:
        readings = {rule.signal: SignalObservation(rule.signal, available, 1000) for rule in rules}
        assessment = assess(rules, readings, assessment, transition, now)
    return assessment


def due(assessment):
    return [breach.rule.key for breach in assessment.breaches if breach.due]


@pytest.mark.parametrize(("available", "is_met"), [(99, True), (100, False)])
def test_a_threshold_is_met_strictly_below_it(available, is_met):
    assert bool(due(after([Rule(MEMORY, "hard", amount(100))], (0, available)))) == is_met


def test_a_soft_threshold_raises_its_condition_at_once_and_is_due_after_its_grace():
    rules = [Rule(NODEFS, "soft", amount(100), grace=60)]
    first = after(rules, (5, 50))
    assert (list(first.conditions), due(first), first.next_due) == (["DiskPressure"], [], 65)
    assert due(after(rules, (5, 50), (65, 50)))
    assert not due(after(rules, (5, 50), (30, 100), (31, 50), (90, 50)))


def test_minimum_reclaim_holds_only_a_threshold_that_was_due():
    hard, soft = (
        Rule(NODEFS, "hard", amount(100), 0, amount(50)),
        Rule(NODEFS, "soft", amount(100), 9, amount(50)),
    )
    assert due(after([hard], (0, 99), (1, 149)))
    assert not after([hard], (0, 99), (1, 150)).breaches
    assert not after([hard], (0, 120)).breaches
    assert not after([soft], (0, 99), (1, 120)).breaches


def test_a_condition_clears_a_transition_period_after_it_was_last_met():
    rules = [Rule(MEMORY, "hard", amount(100))]
    assert after(rules, (0, 1), (1000, 500)).next_due == 1300
    assert after(rules, (0, 1), (1000, 500), (1299, 500)).conditions
    assert after(rules, (0, 1), (1000, 500), (1300, 500)) == Assessment()
    assert after(rules, (0, 1), (10, 500), (20, 1), (30, 500), (320, 500)).conditions


def test_memory_comes_first_and_then_hard_before_soft():
    keys = [(MEMORY, "soft"), ("pid.available", "hard"), (NODEFS, "soft")]
    rules = [Rule(signal, kind, amount(100), 5 if kind == "soft" else 0) for signal, kind in reversed(keys)]
    assert due(after(rules, (0, 1), (5, 1))) == keys


@pytest.mark.parametrize(("follows", "text", "grace"), [("nodefs", "10%", 0), ("imagefs", "20%", 30)])
def test_containerfs_copies_the_thresholds_of_the_disk_it_is_on(follows, text, grace):
    eviction = EvictionSettings(
        hard=thresholds({NODEFS: "10%"}),
        soft=thresholds({"imagefs.available": "20%"}),
        soft_grace={"imagefs.available": 30, "containerfs.available": 1},
    )
    rules = rules_for(Settings(eviction=eviction), follows)
    assert [(r.threshold.text, r.grace) for r in rules if r.signal.startswith("containerfs")] == [
        (text, grace)
    ]


@pytest.mark.parametrize("enforced", [True, False])
def test_allocatable_memory_copies_the_hard_threshold_if_pods_are_enforced(enforced):
    eviction = EvictionSettings(thresholds({MEMORY: "100Mi"}), thresholds({MEMORY: "1Gi"}), {MEMORY: 5})
    rules = rules_for(
        Settings(eviction=eviction, cgroups=CgroupSettings(enforce_allocatable=enforced)), "nodefs"
    )
    copies = [(rule.kind, rule.threshold.text) for rule in rules if rule.signal.startswith("allocatable")]
    assert copies == ([("hard", "100Mi")] if enforced else [])


@pytest.mark.parametrize("seed", range(20))
def test_looking_only_at_crossings_and_deadlines_decides_as_looking_every_second_does(seed):
    chance, transition = random.Random(seed), 12
    rules = [
        Rule(signal, kind, amount(chance.randint(1, 60)), grace, amount(chance.choice((0, 25))))
        for signal in chance.sample(sorted(RESOURCES), 3)
        for kind, grace in (("hard", 0), ("soft", chance.randint(1, 15)))
    ]
    readings, history = {}, []
    eager = lazy = Assessment()
    for now in range(200):
        for signal in sorted({rule.signal for rule in rules}):
            if signal not in readings or chance.random() < 0.1:
                readings[signal] = SignalObservation(signal, chance.randint(0, 100), 100)
        eager = assess(rules, readings, eager, transition, now)
        crossed = any(lazy.meets(rule, readings[rule.signal]) != bool(lazy.breach_of(rule)) for rule in rules)
        if crossed or now >= lazy.next_due:
            lazy = assess(rules, readings, lazy, transition, now)
        assert (due(lazy), lazy.conditions) == (due(eager), eager.conditions)
        history.append(eager.breaches)
        for breach in eager.breaches:
            assert breach.reading.available < breach.rule.goal(100)
            lasted = history[-1 - int(breach.rule.grace) :]
            was_met_throughout = all(breach.rule in [b.rule for b in then] for then in lasted)
            assert breach.due == (now >= breach.rule.grace and was_met_throughout)
        lately = {CONDITIONS[b.reading.resource] for then in history[-1 - transition :] for b in then}
        assert eager.conditions.keys() == lately
        assert now < eager.next_due <= math.inf
