"""What the fuzzers and a review have found."""

import json
import struct
import zlib
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest

import hashlearn
from hashlearn.cluster.wire import Address
from hashlearn.model.file import read_model, write_model
from hashlearn.model.metrics import mean_loss
from hashlearn.read import spans
from hashlearn.read.data import Files
from hashlearn.read.shares import share_of
from hashlearn.read.table import Needs
from hashlearn.settings import Reading

TABLE = "train t.csv --label y --text note --bits 8 --l2 1 --passes 2"
KERNEL = "train t.csv --label y --kernel gaussian(1) --update perceptron"
VW = "vw t.vw -b 8 --ngram 2"


@pytest.fixture(autouse=True)
def data(cli):
    Path("t.csv").write_text("y,x,note\n" + "".join(f"{row % 2},{row / 8},w{row % 5} v\n" for row in range(60)))
    Path("t.vw").write_text("1 |a x y\n0 |a z\n")


def test_totals_that_no_training_could_leave(cli):
    cli("train", "t.vw", "--task", "regression", "--solver", "online", "--bits", 8, "-o", "m.hl")
    description, snapshot = read_model(Path("m.hl"))
    for absurd in {"sums": np.full(4, np.inf)}, {"intercepts": np.full((1, 3), 1e308)}:
        write_model(Path("m.hl"), description, snapshot._replace(**absurd))
        assert "malformed" in cli.error("train", "t.vw", "--resume", "m.hl", "-o", "out.hl")
    assert mean_loss("squared", -1.0, 1.0) == ("rmse", 0)


def put(owner, path, value):
    *before, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in before:
        owner = owner[key]
    owner[last] = value


@pytest.mark.parametrize(
    ("recipe", "path", "value"),
    [
        (TABLE, "plan.encoder.ngrams", -1),
        (TABLE, "plan.encoder.fields.0.scale", 0.0),
        (TABLE, "plan.encoder.fields.0.role", "dna"),
        (TABLE, "plan.encoder.fields.0.exact_weight", 1e308),
        (TABLE, "plan.encoder.fields.1.role", "letters"),
        (TABLE, "plan.encoder.fields.0.limit", 1e-320),
        (TABLE, "plan.loss", "poisson"),
        (TABLE, "plan.rate", "x"),
        (TABLE, "plan.rate", 1e308),
        (TABLE, "plan.encoder.numbered", 1 << 31),
        (TABLE, "arrays.idf_keys", np.full(6, 1 << 24, np.uint32)),
        (TABLE, "plan.crosses", [["note"] * 40]),
        (TABLE, "curve.training.0.1", None),
        (TABLE, "classes", [None, None]),
        (KERNEL, "kernel.precision", "O"),
        (KERNEL, "kernel.clock", [None]),
        (VW, "plan.vw.bit_precision", 10_001),
        (VW, "plan.vw.ngram", ["2n2"]),
        (VW, "notes.lengths", []),
    ],
)
def test_a_model_with_a_right_checksum_and_wrong_parts_is_refused(cli, recipe, path, value):
    cli(*recipe.split(), "-f" if recipe is VW else "-o", "m.hl")
    description, snapshot = read_model(Path("m.hl"))
    put(description, path, value)
    write_model(Path("m.hl"), description, snapshot)
    with pytest.raises(hashlearn.InputError, match=r"m\.hl: the model file is malformed"):
        hashlearn.load("m.hl")


def test_a_model_with_infinite_weights_is_refused(cli):
    cli(*TABLE.split(), "-o", "m.hl")
    description, snapshot = read_model(Path("m.hl"))
    write_model(Path("m.hl"), description, snapshot._replace(cells=snapshot.cells + np.float32("inf")))
    assert "weights that are not finite" in cli.error("predict", "m.hl", "t.csv")


@pytest.mark.parametrize(
    ("path", "value"),
    [("entries.0.1.1.1", 0), ("entries.0.1.2.2", 1), ("entries.0.1.3.0", "O"), ("group_names", ["x"]), ("census", 0)],
)
def test_a_cache_with_a_right_checksum_and_wrong_parts_is_refused(cli, path, value):
    cli(*TABLE.split(), "--cache", "kept")
    (kept,) = Path("kept").iterdir()
    whole = kept.read_bytes()
    start = struct.unpack("<QI", whole[-12:])[0]
    put(description := json.loads(whole[start:-12]), path, value)
    body = whole[:start] + json.dumps(description).encode()
    kept.write_bytes(body + struct.pack("<QI", start, zlib.crc32(body)))
    assert f"{kept}: the cache is damaged" in cli.error(*TABLE.split(), "--cache", "kept")


def test_a_host_that_cannot_be_looked_up_is_no_address():
    with pytest.raises(hashlearn.InputError, match="is not an address"):
        Address.parse("a..b:1")


def first_cells(path, shards):
    shares = (share_of(Files([path], Reading()), shard, shards) for shard in range(shards))
    tables = [piece.parse() for share in shares for piece in share.pieces(Needs(), 1)]
    return [int(table.cell(0, row)) for table in tables for row in range(table.count)]


def test_a_table_is_not_split_inside_a_quoted_cell_that_is_longer_than_the_window(monkeypatch):
    monkeypatch.setattr(spans, "_WINDOW", 64)
    letter = '"' + "Dear all, hello\nand so on\n" * 40 + '"'
    Path("a.csv").write_text("n,note\n" + "".join(f"{n},{letter if n > 300 else 'x'}\n" for n in range(304)))
    assert first_cells("a.csv", 9) == list(range(304))


def test_empty_quoted_cells_do_not_make_a_worker_read_all_that_comes_before_its_share(monkeypatch):
    monkeypatch.setattr(spans, "_WINDOW", 64)
    looked_at, padded = [], spans.padded
    monkeypatch.setattr(spans, "padded", lambda text: looked_at.append(len(text)) or padded(text))
    Path("a.csv").write_text("n,a,b\n" + "".join(f'{n},"",x\n' for n in range(1000)))
    assert first_cells("a.csv", 3) == list(range(1000)) and max(looked_at) <= 64


@pytest.mark.slow
def test_rows_that_cannot_reach_a_worker_end_the_job_at_once():
    rows = [MappingProxyType({"x": str(row)}) for row in range(9)]
    with pytest.raises(hashlearn.ClusterError, match="cannot be sent to another process"):
        hashlearn.Classifier(workers=2).fit(rows, [0, 1, 1] * 3)


def test_a_byte_order_mark_where_a_share_begins_is_text_as_it_is_in_the_whole():
    Path("t.csv").write_text("a,y\n" + "\ufeffx,1\n" * 10)
    data = Files(["t.csv"], Reading())
    tables = [piece.parse() for shard in range(3) for piece in share_of(data, shard, 3).pieces(Needs(), 1)]
    assert [table.cell(0, row) for table in tables for row in range(table.count)] == ["\ufeffx"] * 10
