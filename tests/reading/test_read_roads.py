"""The same rows give the same model and predictions, however they arrive."""

import csv
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from reading_tools import encoded, model_bytes, write

import hashlearn
from hashlearn.errors import InputError
from hashlearn.read import arrow, chunks
from hashlearn.read.memory import InMemory
from hashlearn.settings import Reading

pytestmark = pytest.mark.usefixtures("cli")


def make_records(count=300):
    draws = random.Random(0)

    def sometimes(value):
        return value if draws.random() < 0.85 else None

    return [
        {
            "city": sometimes(draws.choice(["Zürich", "New York", "Lyon, FR", "東京", "[x]"])),
            "zip": f"{draws.randint(0, 20):03}",
            "user": 2**63 - 1 - draws.randint(0, 9),
            "price": sometimes(draws.lognormvariate(0, 3)),
            "visits": sometimes(draws.randint(-3, 30)),
            "member": sometimes(draws.random() < 0.5),
            "day": sometimes(date(2024, 1, 1) + timedelta(draws.randint(0, 400))),
            "seen": datetime(2024, 1, 1) + timedelta(seconds=draws.randint(0, 10**7)),
            "note": sometimes(" ".join(draws.choices(["Good", "bad,", '"so"', "très", "cheap\n", "7"], k=9))),
            "base": draws.uniform(-1, 1),
            "y": draws.choice(["no", "yes"]),
        }
        for _ in range(count)
    ]


RECORDS = make_records()
TABLE = pa.Table.from_pylist(RECORDS)


def as_csv(name, delimiter=","):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, sorted(RECORDS[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(RECORDS)
    return name


def saved(write_to, name, **options):
    write_to(name, **options)
    return name


def as_parquet(table, **options):
    parquet.write_table(table, "a.parquet", **options)
    return "a.parquet"


def as_strings():
    return pd.read_csv(as_csv("a.csv"), dtype=str)


ROADS = {
    "tsv": lambda: as_csv("a.tsv", "\t"),
    "csv from pandas": lambda: saved(pd.DataFrame(RECORDS).to_csv, "a.csv"),
    "csv from polars": lambda: saved(pl.DataFrame(RECORDS).write_csv, "a.csv"),
    "jsonl": lambda: write("a.jsonl", "\n".join(json.dumps(record, default=str) for record in RECORDS)),
    "parquet": lambda: as_parquet(TABLE, row_group_size=70),
    "plain parquet": lambda: as_parquet(TABLE, use_dictionary=False),
    "parquet of strings": lambda: saved(as_strings().to_parquet, "a.parquet"),
    "arrow": lambda: pa.concat_tables([TABLE[:13], TABLE[13:]]),
    "pandas": lambda: pd.DataFrame(RECORDS),
    "pandas objects": lambda: pd.DataFrame(RECORDS, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(RECORDS).convert_dtypes(),
    "pandas categories": lambda: pd.DataFrame(RECORDS).astype("category"),
    "pandas strings": as_strings,
    "polars": lambda: pl.DataFrame(RECORDS),
    "polars categories": lambda: pl.DataFrame(RECORDS).cast({"city": pl.Categorical, "zip": pl.Categorical}),
    "dicts": lambda: RECORDS,
    "dicts with gaps": lambda: [{k: v for k, v in reversed(each.items()) if v is not None} for each in RECORDS],
    "dicts from pandas": lambda: pd.DataFrame(RECORDS).to_dict("records"),
}


def classifier(**parameters):
    return hashlearn.Classifier(solver="online", bits=16, **parameters)


@pytest.mark.parametrize("small_pieces", [False, True])
@pytest.mark.parametrize("road", ROADS)
def test_every_road_gives_the_same_model_and_predictions(monkeypatch, road, small_pieces):
    parameters = {"crosses": [("city", "visits"), ("user", "note")], "offset": "base"}
    expected = classifier(**parameters).fit(as_csv("clean.csv"), "y")
    if small_pieces:
        monkeypatch.setattr(chunks, "CHUNK_BYTES", 5000)
        monkeypatch.setattr(arrow, "rows_per_batch", lambda _: 37)
    data = ROADS[road]()
    fitted = classifier(**parameters).fit(data, "y")
    assert fitted.model_.plan.encoder.fields == expected.model_.plan.encoder.fields
    np.testing.assert_array_equal(fitted.model_.table, expected.model_.table)
    np.testing.assert_array_equal(expected.predict_proba(data), expected.predict_proba("clean.csv"))


def test_the_command_writes_the_same_bytes_from_every_file(cli):
    files = [as_csv("clean.csv"), *(ROADS[road]() for road in ("tsv", "jsonl", "parquet"))]
    assert len({model_bytes(cli, name, "--label", "y") for name in files}) == 1


@pytest.mark.parametrize(
    ("array", "spelled"),
    [
        *((pa.array([5, None, 7], kind), ["5", "", "7"]) for kind in (pa.int8(), pa.uint16(), pa.float32())),
        (pa.array(np.array([5, 0.5], np.float16)), ["5", "0.5"]),
        (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), [str(2**64 - 1), str(2**64 - 2)]),
        (pa.array([1e16, 1e20, 0.5]), ["1e16", "1e20", "0.5"]),
        (pa.array([Decimal("1.50"), Decimal("22.25")]), ["1.5", "22.25"]),
        (pa.array([timedelta(minutes=1), None]), ["60", ""]),
        (pa.array([date(1969, 12, 31), date(2024, 2, 29)], pa.date64()), ["1969-12-31", "2024-02-29"]),
        (pa.array([datetime(2024, 1, 1, 23, tzinfo=UTC)], pa.timestamp("ns", "+09:00")), ["2024-01-02T08:00+09:00"]),
        *((pa.array(["12", "34", None], kind), ["12", "34", ""]) for kind in (pa.large_string(), pa.string_view())),
        (pa.array([b"ab", b"cd"], pa.binary(2)), ["ab", "cd"]),
        (pa.nulls(2), ["", ""]),
    ],
)
def test_arrow_types_read_like_their_text_and_their_python_values(array, spelled):
    expected = encoded(InMemory([{"x": each} for each in spelled], Reading()))[1]
    assert encoded(InMemory(pa.table({"x": array}), Reading()))[1] == expected
    assert encoded(InMemory([{"x": each} for each in array.to_pylist()], Reading()))[1] == expected


@pytest.mark.parametrize(
    "column",
    [
        [date(2024, 1, 1), datetime(2024, 1, 1, 5)],
        [datetime(2024, 1, 1, 5), 5],
        pd.Series([2**62 + 1, 0.5, None], dtype=object),
        [2**70, 1],
        [b"a", "b", 3],
        [UUID(int=1), UUID(int=2), None],
        [np.timedelta64(5, "s"), np.timedelta64(7, "m")],
        pd.period_range("2024-01", periods=2, freq="D"),
        pd.cut([1, 5, np.nan], 2),
        [{"a": 1}, None, {"a": 2}],
    ],
)
def test_pandas_objects_read_like_the_values_of_dicts(column):
    frame = pd.DataFrame({"x": column})
    assert encoded(InMemory(frame, Reading()))[1] == encoded(InMemory([{"x": each} for each in column], Reading()))[1]


@pytest.mark.parametrize("column", [[["a"], "bc"], [[1, "a"], []], [{"a": 1}, {"a": "b"}]])
def test_a_column_of_mixed_containers_is_not_taken_for_categories(column):
    with pytest.raises(InputError, match="'x' holds lists or dicts of mixed types"):
        encoded(InMemory(pd.DataFrame({"x": column}), Reading()))


def test_a_decimal_comma_does_not_change_real_floats():
    expected = encoded(write("a.csv", "x;z\n1,234;1,5\n5;2\n"))[1]
    assert encoded(InMemory([{"x": 1.234, "z": "1,5"}, {"x": 5.0, "z": 2}], Reading(decimal="comma")))[1] == expected


def test_lists_are_bags_by_every_road():
    records = [{"tags": tags, "n": 1} for tags in (["a", "b"], [], None, ["b", "b", "c"])]
    expected = encoded(InMemory(records, Reading()))[1]
    assert [len(row.features) - len(expected[1].features) for row in expected] == [2, 0, 0, 3]
    table = pa.Table.from_pylist(records)
    for frame in pd.DataFrame(records), pl.DataFrame(records), pa.concat_tables([table, table])[4:]:
        assert encoded(InMemory(frame, Reading()))[1] == expected
    assert encoded(as_parquet(table))[1] == expected


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_vector_is_not_taken_for_a_bag(form):
    with pytest.raises(InputError, match="hold fractions"):
        encoded(InMemory(form([{"vector": [0.5, 1.0]}]), Reading()))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"ignore": ["note"]},
        {"ignore": ["note"], "crosses": ["all"], "offset": "base"},
        {"ignore": ["note"], "crosses": [("city", "day", "visits"), ("price", "price")]},
        {"crosses": [("user", "note")], "offset": "base", "ngrams": 2, "char_ngrams": 4},
    ],
)
def test_one_row_equals_the_batch_from_many_threads(parameters):
    fitted = classifier(**parameters).fit(RECORDS, "y")
    fitted.save("m.hl")
    model, batch = hashlearn.load("m.hl"), fitted.predict_proba(RECORDS)[:, 1]
    shouting = [{key.upper(): value for key, value in record.items()} for record in RECORDS]
    printed = [{key: str(value) for key, value in record.items()} for record in RECORDS]
    for rows in RECORDS, ROADS["dicts with gaps"](), ROADS["dicts from pandas"](), shouting, printed:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(model.predict_one, rows[:80])) == pytest.approx(batch[:80], abs=1e-6)


def test_one_row_equals_the_batch_for_many_classes_amounts_and_lists():
    many = classifier(ignore=["note"], crosses=[("city", "y")]).fit(
        RECORDS, [each["zip"][-1] + "x" for each in RECORDS]
    )
    found = [list(many.predict_one(record).values()) for record in RECORDS]
    np.testing.assert_allclose(found, many.predict_proba(RECORDS), atol=1e-6)
    tagged = [record | {"note": (record["note"] or "").split()} for record in RECORDS]
    for records, ignore in (tagged, []), (RECORDS, ["note"]):
        amounts = hashlearn.Regressor(solver="online", bits=16, ignore=ignore).fit(records, "base")
        assert list(map(amounts.predict_one, records)) == pytest.approx(amounts.predict(records), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"price": "cheap"}, "'cheap' in column 'price' is not a number"),
        ({"price": float("inf")}, "infinite"),
        ({"day": "soon"}, "not a date"),
        ({"city": ["a"]}, "holds lists here"),
        ({"base": None}, "the offset '' is missing"),
    ],
)
def test_one_bad_row_is_refused(change, cause):
    fitted = classifier(ignore=["note"], offset="base").fit(RECORDS, "y")
    with pytest.raises(InputError, match=cause):
        fitted.predict_one(RECORDS[0] | change)


def test_one_row_may_have_none_for_an_inner_dict():
    records = [{"user": {"id": f"u{row % 3}"} if row % 2 else None, "n": row % 5} for row in range(20)]
    fitted = classifier().fit(records, [row % 2 for row in range(20)])
    assert [field.name for field in fitted.model_.plan.encoder.fields] == ["n", "user.id"]
    assert list(map(fitted.predict_one, records)) == pytest.approx(fitted.predict_proba(records)[:, 1], abs=1e-6)


def test_one_row_needs_its_columns():
    fitted = classifier(ignore=["note"]).fit(RECORDS, "y")
    with pytest.raises(InputError, match="'zip' is missing"):
        fitted.predict_one({key: value for key, value in RECORDS[0].items() if key != "zip"})
    with pytest.raises(InputError, match="is 'prise' meant"):
        fitted.predict_one({key.replace("price", "prise"): value for key, value in RECORDS[0].items()})
    for row in [1, 2], np.ones(3), None:
        with pytest.raises(InputError, match="takes a dict"):
            fitted.predict_one(row)


def test_a_list_of_strings_is_a_column_of_text():
    texts, labels = [each["note"] for each in RECORDS], [each["y"] for each in RECORDS]
    fitted = classifier().fit(texts, labels)
    batch = classifier().fit(pd.DataFrame({"text": texts}), labels).predict_proba(pd.DataFrame({"text": texts}))
    np.testing.assert_array_equal(fitted.predict_proba(texts), batch)
    assert fitted.predict_one(texts[0] or "") == pytest.approx(batch[0, 1], abs=1e-6)


@pytest.mark.slow
def test_serving_and_reading_files_import_neither_scikit_learn_nor_pandas(cli):
    model_bytes(cli, as_csv("a.csv"), "--label", "y")
    script = f"""
import json, sys, hashlearn
from hashlearn.cli.main import run
hashlearn.load("m.hl").predict_one(json.loads({json.dumps(RECORDS[0], default=str)!r}))
assert "pyarrow" not in sys.modules
assert run(["eval", "m.hl", {ROADS["parquet"]()!r}, {ROADS["jsonl"]()!r}]) == 0
assert not {{"sklearn", "pandas"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
