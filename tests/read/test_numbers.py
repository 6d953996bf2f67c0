import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutlt_ncu.model.kernel_name import extract_function_name
from cutlt_ncu.read.numbers import get_unit_scale, infer_decimal_separator, parse_candidates

LOCALES = [("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), (" ", ","), ("\u202f", ",")]


def format_in_locale(text, locale):
    return text.translate({ord(","): locale[0], ord("."): locale[1]})


@given(st.integers(0, 10**15), st.sampled_from([0, 1, 2, 3, 6]), st.sampled_from(LOCALES))
def test_localized_number_round_trips_and_never_implies_the_other_separator(digits, decimals, locale):
    plain = f"{digits / 10**decimals:,.{decimals}f}"
    cell = format_in_locale(plain, locale)
    assert parse_candidates(cell)[locale[1]] == float(plain.replace(",", ""))
    assert infer_decimal_separator(cell) in (None, locale[1])


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("1,420", {1420, 1.42}),
        ("0,420", {0.42}),
        ("1420,500", {1420.5}),
        ("12,34,567", {1234567}),
        ("1,5E+06", {1.5e6}),
        ("1.2.3", set()),
        ("Jan 42", set()),
        ("1_000", set()),
    ],
)
def test_parse_candidates(cell, values):
    assert set(parse_candidates(cell).values()) == values


@pytest.mark.parametrize(
    ("unit", "scale"),
    [
        ("us", 1e3),
        ("usecond", 1e3),
        ("s", 1e9),
        ("Kbyte/block", 1e3),
        ("Gbyte/s", 1e9),
        ("Tbyte/second", 1e12),
        ("cycle/nsecond", 1e9),
        ("cycle/usecond", 1e6),
        ("Mhz", 1e6),
        ("sector/1", 1),
        ("1", None),
        ("%", 1),
        ("", 1),
        ("fortnight", None),
    ],
)
def test_units(unit, scale):
    assert get_unit_scale(unit) == scale


@given(st.sampled_from(["", "K", "M", "G", "T"]), st.sampled_from(["ns", "us", "ms", "s", "msecond"]))
def test_rate_scale_times_seconds_equals_amount_scale(prefix, time):
    seconds = get_unit_scale(time) / 1e9
    assert get_unit_scale(f"{prefix}byte/{time}") * seconds == pytest.approx(get_unit_scale(f"{prefix}byte"))


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        ("add", "add"),
        ("void ns::gemm<half, (int)4>(T1 *)", "gemm"),
        ("<unnamed>::fill(float *)", "fill"),
        ("void (anonymous namespace)::fill<[lambda(int) (instance 1)]>(T1)", "fill"),
        ("__main__::copy[abi:v1](Array<int, 1>)", "copy"),
        ("void cut<Short<a, b", "cut"),
    ],
)
def test_extract_function_name(signature, name):
    assert extract_function_name(signature) == name
