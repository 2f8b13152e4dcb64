"""Which role each column gets, and the features that follow from it."""

import math
import random
from datetime import datetime, timedelta

import pytest
from reading_tools import encoded, murmur, roles

from hashlearn.errors import InputError
from hashlearn.read.memory import InMemory
from hashlearn.settings import Reading


def column(values):
    return InMemory([{"x": value} for value in values], Reading())


@pytest.mark.parametrize(
    ("values", "role"),
    [
        ([5, 5.0, "5", None, "?"], "number"),
        ([row * 1e-200 for row in range(100)], "number"),
        ([0] * 100, "number"),
        (["1", "2", "007"], "category"),
        ([2**63, 5], "category"),
        (["0x1F", "0x20"], "category"),
        ([True, False], "category"),
        ([None, None], "category"),
        (["1", "2", "3", "4+", "5+"] * 20, "category"),
        (["$5", "$10"] * 50, "category"),
        (["New York", "Rio de Janeiro", "Bar on the Green Hill"] * 50, "category"),
        (["2024-01-31", None, "2024-02-01 10:00"], "date"),
        ([f"this is message number {row}" for row in range(50)], "text"),
        ([f"今日はとても良い天気ですね{row}" for row in range(50)], "text"),
        ([["a"], []], "list"),
    ],
)
def test_roles_are_inferred(values, role):
    assert roles(column(values)) == {"x": role}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([*range(100), "oops"], "row 101: 'oops'"),
        ([*range(100), *["refused"] * 30], "row 101: 'refused'"),
        (["2024-01-31"] * 100 + ["2024-02-30"], "row 101: '2024-02-30'"),
        ([f"${row}.50" for row in range(100)], "amounts with a sign"),
        ([f"{row}%" for row in range(100)], "amounts with a sign"),
    ],
)
def test_numbers_do_not_slip_into_being_categories(values, cause):
    with pytest.raises(InputError, match=f"{cause}.*--categorical 'x'"):
        roles(column(values))
    assert roles(column(values), categorical=("x",)) == {"x": "category"}


def test_roles_can_be_overridden_by_name_or_glob():
    data = InMemory([{"a_1": 1, "a_2": 2, "a_y": 0, "B[0]": "007", "B0": 1, "c": "hi", "d": 4}], Reading())
    found = roles(data, label="a_y", categorical=("a_*",), numeric=("b[0]",), text=("C",), ignore=("d", "a_2"))
    assert found == {"a_1": "category", "B[0]": "number", "B0": "number", "c": "text"}
    for columns in {"text": ("c",), "numeric": ("c",)}, {"label": "c", "text": ("c",)}:
        with pytest.raises(InputError, match="'c' is given two roles"):
            roles(data, **columns)
    with pytest.raises(InputError, match="no column is left"):
        roles(data, ignore=("*",))
    with pytest.raises(InputError, match="need a column of text"):
        roles(data, ngrams=2)


def test_a_category_is_its_hash_seeded_by_its_column():
    values = ["007", "7", str(2**64 - 1), str(2**64 - 2), ""]
    assert [row.features for row in encoded(column(values))[1]] == [[(murmur(v, murmur("x")), 1)] for v in values]


def test_a_date_gives_the_parts_of_the_calendar():
    draws = random.Random(0)
    moments = [datetime(1900, 1, 1) + timedelta(hours=draws.randint(0, 2 * 10**6)) for _ in range(300)]
    moments += [datetime(year, 1, 1) - timedelta(seconds=back) for year in range(1960, 2040) for back in (0, 1)]
    for moment, row in zip(moments, encoded(column(moments))[1], strict=True):
        days, weekday = (moment - datetime(1970, 1, 1)).days, moment.weekday()
        parts = moment.year, moment.month, moment.day, 12 * moment.year + moment.month, days, weekday, moment.hour
        keys = (8 * value + part for part, value in enumerate([*parts, 24 * weekday + moment.hour]))
        assert row.features == [(murmur(key.to_bytes(8, "little", signed=True), murmur("x")), 1) for key in keys]


def test_one_telling_date_settles_the_order_for_its_column():
    expected = encoded(column(["2025-04-03", "2025-04-13"]))[1]
    assert encoded(column(["03/04/2025", "13/04/2025"]))[1] == expected
    assert encoded(column(["04/03/2025", "04/13/2025"]))[1] == expected


def test_extreme_numbers_give_finite_features():
    _, rows = encoded(column([*range(2000), 3e38, -3e38, 1e-300, None]))
    assert all(math.isfinite(value) for row in rows for _, value in row.features)
