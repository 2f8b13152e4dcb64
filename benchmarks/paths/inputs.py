"""Synthetic data of many shapes, as tables and as files. Each file is made once."""

import functools
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet
from scipy import sparse

from benchmarks.data import WORK
from hashlearn.synthetic import click_log

FOLDER = WORK / "paths"
PACKERS = {"gz": "gzip", "zst": "zstd", "bz2": "bzip2", "xz": "xz"}
_ALPHABETS = [range(0x430, 0x450), range(0x3B1, 0x3C9), range(0x627, 0x63A), range(0x915, 0x939), range(0x4E00, 0x5600)]


def clicks(rows: int, seed: int = 1) -> pa.Table:
    return pa.concat_tables(map(click_log.as_table, click_log.clicks(rows, seed))).rename_columns({"click": "y"})


def dense(rows: int, columns: int, seed: int = 1) -> tuple[Any, Any]:
    X = np.random.default_rng(seed).standard_normal((rows, columns), np.float32).round(2)
    margins = X @ np.random.default_rng(0).normal(0, 3 / columns**0.5, columns).astype(np.float32)
    return X, (margins > np.random.default_rng(seed + 1).logistic(size=rows)) * 1


def numbers(columns: int) -> Callable[[int], pa.Table]:
    def table(rows: int) -> pa.Table:
        X, y = dense(rows, columns)
        return pa.table({"y": y} | {f"x{column}": each for column, each in enumerate(np.ascontiguousarray(X.T))})

    return table


def topics(rows: int, width: int, classes: int, seed: int = 1) -> tuple[Any, Any]:
    """Rows of Zipfian ids below 50,000, a tenth of them typical of the row's class."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    ids = (50_000 ** random.random((rows, width), np.float32)).astype(np.int32)
    return (ids + (random.random(ids.shape, np.float32) < 0.1) * (y[:, None] + 1) * 37) % 50_000, y


def one_hot(rows: int, classes: int = 2, seed: int = 1) -> tuple[Any, Any]:
    ids, y = topics(rows, 30, classes, seed)
    X = sparse.csr_matrix((np.ones(ids.size), ids.ravel(), np.arange(0, ids.size + 1, 30)), shape=(rows, 50_000))
    X.sum_duplicates()
    return X, y


def texts(width: int, classes: int, alphabets: list[range]) -> Callable[[int], pa.Table]:
    def table(rows: int) -> pa.Table:
        random = np.random.default_rng(0)
        letters = (random.choice(alphabets[id % len(alphabets)], 2 + id % 7) for id in range(50_000))
        words = pa.array(["".join(map(chr, each)) for each in letters])
        ids, y = topics(rows, width, classes)
        lists = pa.ListArray.from_arrays(np.arange(0, ids.size + 1, width), words.take(ids.ravel()))
        return pa.table({"y": y + (classes > 2), "text": compute.binary_join(lists, " ")})

    return table


_LATIN = [range(97, 123)]
SHAPES: dict[str, Callable[[int], pa.Table]] = {
    "clicks": clicks,
    "2 columns": numbers(2),
    "5,000 columns": numbers(5000),
    "text": texts(100, 2, _LATIN),
    "foreign text": texts(5000, 2, _ALPHABETS),
    "long rows": texts(100_000, 2, _LATIN),
    "10 classes": texts(30, 10, _LATIN),
    "1,000 classes": texts(30, 1000, _LATIN),
}


def _lines(table: pa.Table, suffix: str) -> Any:
    """`vw` has the labels -1 and 1 where `counts.vw` has 0 and 1. Categories have a namespace of their own."""
    y = table["y"].to_numpy()
    labels = pa.array(2 * y - 1 if y.max() == 1 and suffix != "counts.vw" else y).cast("string")
    join = functools.partial(compute.binary_join_element_wise, null_handling="skip")
    amounts, words = [], []
    for name in table.column_names[1:]:
        if table[name].type == pa.string():
            words.append(table[name])
        else:
            amounts.append(compute.binary_join_element_wise(name, table[name].cast("string"), ":"))
    return join(labels, "|i", *amounts, "|c", *words, " ")


def _write(shape: str, rows: int, suffix: str, path: Path) -> None:
    plain, _, packing = suffix.rpartition(".")
    if packing in PACKERS:
        with path.open("wb") as packed:
            subprocess.run([PACKERS[packing], "-1", "-c", file(shape, rows, plain)], stdout=packed, check=True)
    elif suffix == "svm":
        from sklearn.datasets import dump_svmlight_file

        X, y = one_hot(min(rows, 100_000))
        dump_svmlight_file(X, 2 * y - 1, str(path), zero_based=False)
        path.write_bytes(path.read_bytes() * (rows // len(y)))
    elif suffix == "svm.vw":
        path.write_bytes(file(shape, rows, "svm").read_bytes().replace(b"\n1 ", b"\n1 | ").replace(b"-1 ", b"-1 | "))
    elif suffix == "parquet":
        parquet.write_table(table_of(shape, rows), path, row_group_size=100_000)
    elif suffix == "jsonl":
        import polars

        polars.from_arrow(table_of(shape, rows)).write_ndjson(path)
    elif suffix in ("csv", "tsv"):
        options = csv.WriteOptions(delimiter="," if suffix == "csv" else "\t", quoting_style="none")
        csv.write_csv(table_of(shape, rows), path, options)
    else:
        path.write_text("\n".join(_lines(table_of(shape, rows), suffix).to_pylist()) + "\n")


@functools.lru_cache(3)
def table_of(shape: str, rows: int) -> pa.Table:
    return SHAPES[shape](rows)


def file(shape: str, rows: int, suffix: str) -> Path:
    path = FOLDER / f"{shape.replace(' ', '-').replace(',', '')}-{rows}.{suffix}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        _write(shape, rows, suffix, draft := path.with_name(f"draft-{path.name}"))
        draft.rename(path)
    return path


def small_files(rows: int, suffix: str) -> Path:
    """A folder of files with twenty rows each."""
    folder = FOLDER / f"small-files-{rows}-{suffix}"
    if not folder.exists():
        lines = file("clicks", rows, suffix).read_bytes().splitlines(keepends=True)
        header = [lines.pop(0)] if suffix == "csv" else []
        folder.mkdir()
        for first in range(0, rows, 20):
            (folder / f"{first:08}.{suffix}").write_bytes(b"".join(header + lines[first : first + 20]))
    return folder
