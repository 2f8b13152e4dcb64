"""What one cell means, against Python's own parsers."""

import math
import random
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading_tools import murmur, mutations

from hashlearn.read import cells as cell
from hashlearn.read.dates import ORDERS
from hashlearn.read.table import pack


def read(strings, kind, mark="\0", order=None):
    atoms = cell.Atoms.empty(1, len(strings))
    cell.read_all_cells(pack(strings), np.array([(kind, 0, 0, ORDERS[order])], cell.WAY), ord(mark), atoms)
    return cell.Atoms._make(part[0].tolist() for part in atoms)


def test_printed_floats_come_back_exactly():
    draws = np.random.default_rng(0)
    values = (draws.normal(size=30_000) * 10.0 ** draws.integers(-25, 37, 30_000)).tolist()
    assert read(list(map(repr, values)), cell.NUMBER).numbers == values


@given(st.from_regex(r"[-+]?([0-9]{1,25}\.?[0-9]{0,25}|\.[0-9]{1,25})([eE][-+]?[0-9]{1,3})?", fullmatch=True))
def test_any_decimal_matches_float(spelled):
    (value,), _, (state,) = read([spelled], cell.NUMBER)
    if abs(float(spelled)) > 3.5e38:
        assert state == cell.INFINITE
    else:
        assert value == pytest.approx(float(spelled), rel=1e-15, abs=1e-250)


@pytest.mark.parametrize(
    ("spelled", "mark", "value"),
    [
        *((each, "\0", 5) for each in ("5", " 5 ", "+5", "5.", "5.0", "0.5e1", "5,0")),
        ("1,5", "\0", 1.5),
        ("0,123", "\0", 0.123),
        ("1,234.5", "\0", 1234.5),
        ("1.234,5", "\0", 1234.5),
        ("1,234,567", "\0", 1234567),
        ("1 234,5", "\0", 1234.5),
        ("-1\u00a0234\u202f567.5", "\0", -1234567.5),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
    ],
)
def test_spellings_of_numbers(spelled, mark, value):
    numbers, _, states = read([spelled], cell.NUMBER, mark)
    assert (numbers, states) == ([value], [cell.PLAIN])


@pytest.mark.parametrize(
    ("state", "spellings"),
    [
        (cell.MISSING, ["", " ", "?", "NA", "n/a", "NaN", "null", "NULL", "None", "<NA>", "#N/A", "\\N", "-"]),
        (cell.UNREADABLE, ["0x1F", "1_000", "1e", "e5", "..", "+", "1.2.3", "12 34", "1,23,4", "5kg", "--5", "１"]),
        (cell.INFINITE, ["inf", "-Infinity", "12e34567", "1e39", "1e99999999999999999999999"]),
        (cell.AMBIGUOUS, ["1,234", "-12,000"]),
        (cell.IDENTIFIER, ["007", "0000000001", "18446744073709551615", "9007199254740993"]),
    ],
)
def test_what_is_not_a_plain_number(state, spellings):
    assert read(spellings, cell.NUMBER).states == [state] * len(spellings)


def test_whole_numbers_have_one_code_however_spelled():
    assert len(set(read(["5", "5.0", "+5", "5e0"], cell.NUMBER).codes)) == 1
    assert len(set(read(["10000000000000000", "1e+16", "10000000000000000.0"], cell.NUMBER).codes)) == 1
    assert len(set(read(["1e17", "1e18", "1e20", "1e21", str(2**63 + 1), str(2**63 + 2)], cell.NUMBER).codes)) == 6


def test_categories_are_hashed_as_spelled_but_for_booleans_gaps_and_a_point_zero():
    spelled = {"007": "007", "Paris": "Paris", " é ": "é", "TRUE": "true", "False": "false", "NA": "", "12.0": "12"}
    spelled |= {"v1.0": "v1.0", "none": "none", "-3.0": "-3", str(2**64 - 1): str(2**64 - 1)}
    assert read(list(spelled), cell.CATEGORY).codes == list(map(murmur, spelled.values()))


@pytest.mark.parametrize(
    ("layout", "order"),
    [
        ("%Y-%m-%d", None),
        ("%Y/%m/%d %H:%M", None),
        ("%Y-%m-%dT%H:%M:%S%z", None),
        ("%Y-%m-%dT%H:%M:%S.000Z", None),
        ("%d.%m.%Y", None),
        ("%m.%d.%Y", "mdy"),
        ("%d/%m/%Y %H:%M:%S", "dmy"),
        ("%m/%d/%y %I:%M %p", "mdy"),
        ("%d-%b-%Y", None),
        ("%B %d, %Y", None),
    ],
)
def test_dates_match_strptime(layout, order):
    draws = random.Random(0)
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, 330, -480)]
    moments = [datetime.fromtimestamp(draws.randint(-(10**9), 4 * 10**9), draws.choice(zones)) for _ in range(500)]
    spelled = [moment.strftime(layout) for moment in moments]
    expected = [datetime.strptime(each, layout) for each in spelled]
    assert read(spelled, cell.DATE, order=order).numbers == [
        each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in expected
    ]


def test_every_day_of_a_leap_year_and_no_other():
    days = [(year, month, day) for year in (1900, 2000, 2023, 2024) for month in range(14) for day in range(33)]
    found = read([f"{year}-{month:02}-{day:02}" for year, month, day in days], cell.DATE).numbers
    real = [(day, seconds) for day, seconds in zip(days, found, strict=True) if not math.isnan(seconds)]
    assert len(real) == 2 * (365 + 366)
    assert all((date(*day) - date(1970, 1, 1)).total_seconds() == seconds for day, seconds in real)


def test_the_order_of_day_and_month_is_never_guessed():
    states = read(["03/04/2025", "13/04/2025", "04/13/2025", "04/04/2025"], cell.DATE).states
    assert states == [cell.AMBIGUOUS, cell.SHOWS_DAY_FIRST, cell.SHOWS_MONTH_FIRST, cell.PLAIN]
    assert read(["13/04/2025"], cell.DATE, order="mdy").states == [cell.UNREADABLE]


@pytest.mark.parametrize("kind", [cell.CATEGORY, cell.NUMBER, cell.DATE, cell.LABEL])
def test_a_cell_means_the_same_whatever_its_neighbours(kind):
    draws = random.Random(kind)
    seeds = b"-1,234.5e3", b"2024-01-31T10:20:30.5+01:00", b"5 Jan 24 1:05 PM", b"1 234"
    alphabet = b"0123456789-+.,:/ eTZ\xc2\xa0"
    strings = [each.decode(errors="ignore") for seed in seeds for each in mutations(seed, alphabet, draws, 500)]
    part = "codes" if kind == cell.CATEGORY else "numbers"
    np.testing.assert_array_equal(getattr(read(strings, kind), part), getattr(read(strings[::-1], kind), part)[::-1])
