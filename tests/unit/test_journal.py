import logging

import msgspec

from nodeagent.journal import MAX_EVENTS, MAX_MESSAGE, MAX_OLD_REMOVALS, Journal
from nodeagent.model.causes import ImageRemoved
from nodeagent.model.event import NODE
from nodeagent.sim.clock import SimClock


def test_a_repeat_is_counted_moved_to_the_end_and_logged_ever_more_rarely(caplog):
    clock = SimClock()
    journal = Journal(clock)
    journal.warning(NODE, "Unhealthy", "probe failed")
    journal.normal(NODE, "Other", "between")
    clock.jump(60)
    for _ in range(9):
        journal.warning(NODE, "Unhealthy", "probe failed")
    other, repeated = journal.events()
    assert (other.type, repeated.count, repeated.sequence) == ("Normal", 10, 11)
    assert (repeated.first_time, repeated.last_time) == ("2026-01-01T00:00:00Z", "2026-01-01T00:01:00Z")
    counts = [record.fields.get("count") for record in caplog.records if record.levelno == logging.WARNING]
    assert counts == [None, 2, 4, 8]


def test_the_number_and_length_of_events_are_bounded():
    journal = Journal(SimClock())
    for number in range(MAX_EVENTS + 1):
        journal.normal(NODE, "Noise", f"{number} {'x' * 2000}")
    events = journal.events()
    assert (len(events), events[0].message[:2], len(events[0].message)) == (MAX_EVENTS, "1 ", MAX_MESSAGE)


def test_removals_of_images_outlast_other_events_up_to_a_bound_of_their_own():
    journal = Journal(SimClock())
    removals = [ImageRemoved(f"app:{number}", "age", "unused") for number in range(MAX_OLD_REMOVALS + 1)]
    for removal in removals:
        journal.normal(NODE, "ImageRemoved", removal)
    for number in range(2 * MAX_EVENTS):
        journal.normal(NODE, "Noise", str(number))
    assert [event.cause for event in journal.events()[:-MAX_EVENTS]] == removals[1:]

    journal.normal(NODE, "ImageRemoved", removals[1])
    events = journal.events()
    assert (events[0].cause, events[-1].cause, events[-1].count) == (removals[2], removals[1], 2)
    assert events == sorted(events, key=lambda event: event.sequence)


def test_a_listener_may_leave_while_it_is_being_told():
    journal, heard = Journal(SimClock()), []
    leave = journal.subscribe(lambda event: (heard.append(event.reason), leave()))
    journal.normal(NODE, "First", "")
    journal.normal(NODE, "Second", "")
    assert heard == ["First"]


def test_a_file_name_that_is_not_utf_8_leaves_the_events_fit_for_json():
    journal = Journal(SimClock())
    journal.warning(NODE, "Failed", "cannot read /data/\udcff")
    assert msgspec.json.decode(msgspec.json.encode(journal.events()))[0]["message"].endswith("/data/\\udcff")
