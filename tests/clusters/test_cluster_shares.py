"""Every row is read exactly once, wherever the cuts fall."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hashlearn.read import spans
from hashlearn.read.data import Files
from hashlearn.read.rows import Rows
from hashlearn.read.shares import share_of
from hashlearn.read.table import Needs
from hashlearn.settings import Reading


def numbers_by_shard(paths, shards):
    """Each row's first cell, or label."""

    def numbers(parsed):
        return parsed.labels if isinstance(parsed, Rows) else [parsed.cell(0, row) for row in range(parsed.count)]

    shares = [share_of(Files(paths, Reading()), shard, shards) for shard in range(shards)]
    return [[int(float(n)) for piece in share.pieces(Needs(), 1) for n in numbers(piece.parse())] for share in shares]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('a,"\n 7', max_size=12), max_size=30), st.integers(1, 9), st.sampled_from(["\n", "\r\n"]))
def test_csv_with_quoted_line_ends_is_cut_between_records(cli, monkeypatch, cells, shards, ending):
    monkeypatch.setattr(spans, "_WINDOW", 32)  # longer than any cell
    rows = [(number, cell, "x") for number, cell in enumerate(["plain"] * 3 + cells)]
    with Path("a.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, lineterminator=ending).writerows([("number", "note", "last"), *rows])
    assert [n for share in numbers_by_shard(["a.csv"], shards) for n in share] == list(range(len(rows)))


@pytest.mark.parametrize("suffix", ["vw", "svm", "jsonl", "parquet", "tsv"])
@pytest.mark.parametrize("shards", [2, 7, 300])
def test_one_file_is_split_evenly(cli, suffix, shards):
    table = pd.DataFrame({"number": range(100, 300), "x": "a"})
    lines = {
        "vw": "{} |a x",
        "svm": "{} 1:2",
        "jsonl": json.dumps({"number": 0}).replace("0}", "{}}}").replace("{", "{{", 1),
    }
    if suffix in lines:
        Path(f"a.{suffix}").write_text("\n".join(map(lines[suffix].format, table["number"])))
    elif suffix == "tsv":
        table.to_csv("a.tsv", sep="\t", index=False)
    else:
        table.to_parquet("a.parquet", row_group_size=64)
    shares = numbers_by_shard([f"a.{suffix}"], shards)
    assert [n for share in shares for n in share] == list(range(100, 300))
    assert np.ptp(list(map(len, shares))) <= 3


def test_compressed_files_stay_whole_and_plain_ones_level_the_shares(cli):
    random, first = np.random.default_rng(0), 0
    for name, count in ("a.vw.gz", 300), ("b.vw.gz", 100), ("c.vw", 2000), ("d.vw", 0), ("e.vw", 600):
        text = "".join(f"{first + row} |a {random.integers(1e6)} some common words\n" for row in range(count)).encode()
        Path(name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
        first += count
    shares = numbers_by_shard(sorted(Path().glob("*.vw*")), 4)
    assert sorted(n for share in shares for n in share) == list(range(3000))
    assert set(range(300)) <= set(shares[0]) and max(map(len, shares)) < 900
