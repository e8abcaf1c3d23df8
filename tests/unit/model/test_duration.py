import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeagent.model.times import SECOND, format_age, format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "nanoseconds", "printed"),
    [
        ("0", 0, "0s"),
        ("1.5h", 5400 * SECOND, "1h30m0s"),
        (".5h", 1800 * SECOND, "30m0s"),
        ("30s2m", 150 * SECOND, "2m30s"),
        ("-1500ms", -1_500_000_000, "-1.5s"),
        ("100ms", 100_000_000, "100ms"),
        ("+1001ns", 1001, "1.001\N{MICRO SIGN}s"),
        ("1.9ns", 1, "1ns"),
    ],
)
def test_reads_and_prints_as_go_does(text, nanoseconds, printed):
    assert (parse_duration(text), format_duration(nanoseconds)) == (nanoseconds, printed)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("7d", "168h"),
        ("2w", "336h"),
        ("90", "needs a unit"),
        ("2562048h", "too long"),
        *[(text, "1h30m") for text in ("", "1H", "1h 30m", "h", "1.2.3s", "--1s", "1s\n")],
    ],
)
def test_mistakes_get_advice(text, advice):
    with pytest.raises(ValueError, match=advice):
        parse_duration(text)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.integers(-(2**63), 2**63 - 1))
def test_every_duration_survives_printing(nanoseconds):
    assert parse_duration(format_duration(nanoseconds)) == nanoseconds


def test_ages_show_two_units():
    ages = [format_age(seconds) for seconds in (-3, 45.9, 200, 3600, 2 * 86400 + 4 * 3600 + 59)]
    assert ages == ["0s", "45s", "3m20s", "1h", "2d4h"]
