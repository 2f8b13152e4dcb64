import csv
import io
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from toys import ONLINE, shop_rows, train, write

import hashlearn
from hashlearn.jobs.csv_text import NO_STRINGS, csv_lines
from hashlearn.jobs.predicting import write_predictions
from hashlearn.read.data import Files
from hashlearn.read.rows import Strings
from hashlearn.read.table import padded
from hashlearn.settings import Reading


def written(numbers, ids=NO_STRINGS):
    numbers = np.array(numbers, float).reshape(-1, 1)
    lines, guarded = csv_lines(ids, NO_STRINGS, np.zeros(len(numbers), int), numbers, np.zeros(len(numbers), bool))
    return list(csv.reader(io.StringIO(lines.tobytes().decode(), newline=""))), guarded


@given(st.lists(st.floats(-1e250, 1e250) | st.floats(-2, 2), min_size=1))
@example(
    [
        sign * 10.0**power * near
        for sign in (1, -1)
        for power in range(-250, 250)
        for near in (1, 1 - 1e-15, 1 - 4e-11, 1.234567891)
    ]
)
def test_numbers_keep_ten_digits(numbers):
    assert [float(cell) for (cell,) in written(numbers)[0]] == pytest.approx(numbers, rel=5.1e-10, abs=1e-279)


@pytest.mark.parametrize(
    "text",
    ["0", "1", "-2.5", "100", "1000000000", "0.0001", "0.1234567891", "1e+10", "-1.5e-07", "inf", "-inf", "nan"],
)
def test_numbers_are_spelled_plainly(text):
    assert written([float(text)])[0] == [[text]]


@given(st.lists(st.text("=+-@(|!\",'\r\n aé1", max_size=6), min_size=1))
def test_text_survives_and_formulas_get_an_apostrophe(ids):
    runs = [each[:1] == "=" or (each.startswith(("+", "-", "@")) and bool(set(each) & set("(|!"))) for each in ids]
    edges = np.cumsum([0, *(len(each.encode()) for each in ids)])
    rows, guarded = written([1] * len(ids), Strings(padded("".join(ids).encode()), edges[:-1], edges[1:]))
    assert rows == [["'" * risky + each, "1"] for risky, each in zip(runs, ids, strict=True)]
    assert guarded == sum(runs)


LAYOUTS = {
    "logistic": ((), ["prediction", "probability"], ["margin"]),
    "hinge": (("--loss", "hinge"), ["prediction", "score"], ["margin"]),
    "poisson": (("--loss", "poisson"), ["prediction"], ["margin"]),
    "multiclass": (("--task", "multiclass"), ["prediction", "p_0", "p_1"], ["margin_0", "margin_1"]),
}


@pytest.mark.parametrize("kind", LAYOUTS)
def test_csv_and_parquet_have_the_same_columns_and_rows(cli, kind):
    options, names, margins = LAYOUTS[kind]
    model = train(cli, shop_rows(200, labels="01"), *options)
    data = write("t.vw", ["'first|user u1", "'bad|user u1:1,5", "|user u2"])
    assert list(cli.predictions(model, "m.vw")[0]) == names
    assert "line 2" in cli.error("predict", model, data, "-o", "out.csv")

    rows = cli.predictions(model, data, "--margin", "--skip-bad-rows")
    report = cli.json("predict", model, data, "--margin", "--skip-bad-rows", "-o", "out.parquet")
    stored = pyarrow.parquet.read_table("out.parquet").to_pylist()

    assert (report["rows"], report["skipped_rows"]) == (3, 1)
    assert list(rows[0]) == list(stored[0]) == ["id", *names, *margins]
    assert (rows[0]["id"], rows[2]["id"]) == ("first", "")
    assert {rows[1][name] for name in names + margins} == {""}
    assert {stored[1][name] for name in names + margins} == {None}
    for name in names + margins:
        assert float(rows[2][name]) == pytest.approx(float(stored[2][name]))
    link = {"logistic": expit, "hinge": np.array, "poisson": np.exp, "multiclass": softmax}[kind]
    assert link([stored[0][name] for name in margins]) == pytest.approx(
        [stored[0][name] for name in names[-len(margins) :]]
    )


def test_a_skipped_row_is_never_a_blank_line(cli):
    model = train(cli, ["0.5 |f a", "1.5 |f b"])
    assert cli("predict", model, write("t.vw", ["|f a:1,5"]), "--skip-bad-rows") == 'prediction\n""\n'


def test_ids_are_copied_as_written_and_guarded_cells_counted(cli):
    ids = ["007", "18446744073709551615", "=1+1", "-5", 'a,"b']
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("key", "y", "f"), *((each, at % 2, "v") for at, each in enumerate(ids))])
    cli("train", "t.csv", "--label", "y", "--id", "key", "-o", "m.hl", *ONLINE)
    assert cli.json("predict", "m.hl", "t.csv", "-o", "out.csv")["guarded_cells"] == 1
    assert [row["key"] for row in cli.predictions("m.hl", "t.csv")] == [each.replace("=", "'=") for each in ids]
    cli("predict", "m.hl", "t.csv", "-o", "out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["key"].to_pylist() == ids
    assert "key" not in cli.predictions("m.hl", write("bare.csv", ["f", "v"]))[0]
    assert "did you mean 'key'" in cli.error("predict", "m.hl", "t.csv", "--id", "keys")


def test_many_pieces_come_out_in_order(cli):
    model, count = train(cli, shop_rows(200)), 40_000
    data = write("t.vw", [f"'r{at}|user u{at % 20} " + "padding " * 20 for at in range(count)])
    assert cli("predict", model, data, "--threads", 8) == cli("predict", model, data, "--threads", 1)
    assert [row["id"] for row in cli.predictions(model, data)] == [f"r{at}" for at in range(count)]


def test_tags_that_begin_too_late_for_the_header_are_counted(cli):
    model = train(cli, shop_rows(200))
    data = write("t.vw", ["|user " + "padding " * 20] * 20_000 + ["'late|user u1"])
    assert cli.json("predict", model, data, "-o", "out.csv")["late_tags"] == 1
    assert cli.predictions(model, data, "--id", "tag")[-1]["tag"] == "late"


def test_unlabelled_rows_are_answered_before_more_are_read(cli):
    out, answered = io.BytesIO(), []

    class Watched(Files):
        def pieces(self, needs, threads):
            for piece in super().pieces(needs, threads):
                yield piece
                answered.append(out.getvalue().count(b"\n") - 1)

    data = Watched([write(name, ["|user u1"]) for name in ("a.vw", "b.vw")], Reading())
    write_predictions(hashlearn.load(train(cli, shop_rows(20))), data, out, threads=1)
    assert answered == [1, 2]
