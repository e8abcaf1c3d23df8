from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeagent.model.quantity import canonical_quantity, format_bytes, parse_quantity, to_millis, to_units

quantities = st.builds(
    "{}.{}{}".format,
    st.integers(-(10**6), 10**6),
    st.integers(0, 9999),
    st.sampled_from(["", "n", "u", "m", "k", "M", "E", "Ki", "Gi", "Ei", "e3", "E-4"]),
)


@pytest.mark.parametrize(
    ("value", "amount", "canonical"),
    [
        (0.5, Fraction(1, 2), "500m"),
        (0.1, Fraction(1, 10), "100m"),
        (1000, 1000, "1k"),
        ("1024Mi", 1 << 30, "1Gi"),
        ("1.5Gi", 3 << 29, "1536Mi"),
        ("0.1Gi", Fraction(1 << 30, 10), "107374182400m"),
        ("+.5Ki", 512, "512"),
        ("12e4", 120_000, "120e3"),
        ("1.5e7", 15_000_000, "1.5e7"),
        ("1.234k", 1234, "1.234k"),
        ("1.5k", 1500, "1500"),
        ("1E", 10**18, "1E"),
        ("-100u", Fraction(-1, 10_000), "-100u"),
        ("0.1n", Fraction(1, 10**9), "1n"),
        ("16Ei", 2**63 - 1, "9223372036854775807"),
        ("0Mi", 0, "0"),
    ],
)
def test_amount_and_canonical_form(value, amount, canonical):
    assert (parse_quantity(value), canonical_quantity(value)) == (amount, canonical)


def test_whole_units_round_up():
    assert (to_units("100m"), to_units("1Ki"), to_millis("0.0001"), to_millis(2)) == (1, 1024, 1, 2000)


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("100MB", "100Mi"),
        ("100mi", "100Mi"),
        ("1K", "1Ki"),
        ("1 Gi", "1Gi"),
        ("10%", "suffix"),
        ("", "empty"),
        (True, "not a quantity"),
        (float("inf"), "not a quantity"),
        ("1e999999999", "out of range"),
        ("1" * 5000, "at most 100 characters"),
    ],
)
def test_mistakes_get_advice(value, advice):
    with pytest.raises(ValueError, match=advice):
        parse_quantity(value)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(quantities)
def test_canonical_form_keeps_the_amount(text):
    assert parse_quantity(canonical_quantity(text)) == parse_quantity(text)
    assert 0 <= abs(to_units(text)) - abs(parse_quantity(text)) < 1


def test_sizes_for_people():
    assert [format_bytes(n) for n in (0, 1023, 3 << 29, (1 << 20) - 1)] == [
        "0 B",
        "1023 B",
        "1.5 GiB",
        "1.0 MiB",
    ]
