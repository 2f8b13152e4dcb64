"""From what the user typed to a stream of rows: paths, compression, encodings and formats."""

import bz2
import gzip
import lzma
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet
from reading_tools import QUICK, cells, model_bytes, parsed, refusal, sparse_rows, write

from hashlearn.errors import InputError
from hashlearn.read import chunks
from hashlearn.read.files import find_files
from hashlearn.read.guess import guess_format
from hashlearn.read.table import Needs

pytestmark = pytest.mark.usefixtures("cli")

LINES = "".join(f"{row % 2} |a x{row * row % 1009}\n" for row in range(400)).encode()
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_read_whole_or_refused(suffix):
    compress, expected = COMPRESSORS[suffix], sparse_rows(write("a.vw", LINES))
    assert sparse_rows(write(f"a.vw.{suffix}", compress(LINES))) == expected
    assert sparse_rows(write("no-hint", compress(LINES[:1001]) + compress(LINES[1001:]))) == expected
    assert sparse_rows(write(f"empty.vw.{suffix}", compress(b""))) == []
    whole = compress(LINES)
    for kept in 12, len(whole) // 2, len(whole) - 1:
        with pytest.raises(InputError, match=rf"cut\.vw\.{suffix}: .*cut short"):
            sparse_rows(write(f"cut.vw.{suffix}", whole[:kept]))


def test_folders_and_globs_are_sorted_and_leave_out_markers():
    Path("logs/late").mkdir(parents=True)
    for name in "b.vw", "a.vw", "late/c.vw", "_SUCCESS", ".a.vw.crc":
        write(f"logs/{name}", "")
    write("odd[1].vw", "")
    for pattern in "logs", "logs/**/*.vw", "logs/[a-z]*":
        assert [file.name for file in find_files([pattern])] == ["logs/a.vw", "logs/b.vw", "logs/late/c.vw"]
    assert [file.name for file in find_files(["odd[1].vw"])] == ["odd[1].vw"]


def test_parts_equal_the_whole(cli):
    cut = LINES.index(b"\n", 500)
    parts = write("1.vw", LINES[:cut]), write("2.vw", ""), write("3.vw.gz", gzip.compress(LINES[cut + 1 :]))
    assert model_bytes(cli, *parts) == model_bytes(cli, write("all.vw", LINES))


def test_nothing_to_read_is_an_error(cli):
    Path("bare").mkdir()
    assert "no such file" in refusal(cli, "absent*.vw")
    assert "no data files" in refusal(cli, "bare")
    assert "usable label" in refusal(cli, write("a.vw", "|a x\n1 0 |a y\n"))
    assert "no rows" in refusal(cli, write("header.csv", "x,y\n"), "--label", "y")
    for suffix in "vw", "svm", "csv", "tsv", "jsonl", "txt":
        for text in "", "\n \r\n", "\ufeff":
            assert "the file is empty" in refusal(cli, write(f"empty.{suffix}", text))


def test_files_of_different_kinds_are_not_mixed(cli):
    assert "features would not match" in refusal(cli, write("a.vw", LINES), write("b.svm", "1 1:1\n"))


@pytest.mark.parametrize(
    ("opening", "form"),
    [
        ("1 |a x\n-1 |a y", "vw"),
        ("1|a x\n0|a y", "vw"),
        ("|a x", "vw"),
        ("1 2 'tag | x:1,5", "vw"),
        ("1 1:1 2:2\n0\n0 3:1", "libsvm"),
        ("# comment\n1 qid:1 1:1", "libsvm"),
        ("1 " + " ".join(f"{index}:0.125" for index in range(999)), "libsvm"),
        ('\n{"a": "b|c"}', "jsonl"),
        ("PAR1", "parquet"),
        ("y,x\n1,a|b", "csv"),
        ("a|b\n1|2\n3|4", "csv"),
        ("y|first name\n1|Ann Lee\n0|Bo Li", "csv"),
        ("ham\tsee you at 10:30\nspam\twin | now", "csv"),
    ],
)
def test_the_format_is_told_from_the_first_lines(opening, form):
    assert guess_format(opening.encode(), "data", Needs(("y",))) == form


def test_formats_that_we_do_not_read_are_named(cli):
    assert "JSON Lines" in refusal(cli, write("a.json", '[\n {"a": 1}]'))
    assert "workbook" in refusal(cli, write("a.xlsx", b"PK\3\4\xff\xff"))


def test_the_option_beats_the_extension_and_its_case_is_nothing():
    expected = sparse_rows(write("a.vw", LINES))
    assert sparse_rows(write("a.csv", LINES), format="vw") == sparse_rows(write("B.VW", LINES)) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for_and_then_read(encoding):
    write("a.csv", "city,y\nLyon,0\nZürich,1\n".encode(encoding))
    with pytest.raises(InputError, match=rf"a\.csv, line {3 if encoding == 'cp1252' else 1}: .*--encoding"):
        cells("a.csv")
    assert cells("a.csv", encoding=encoding) == [["city", "y"], ["Lyon", "0"], ["Zürich", "1"]]
    write("a.csv.gz", gzip.compress(Path("a.csv").read_bytes()))
    assert cells("a.csv.gz", encoding=encoding)[2] == ["Zürich", "1"]


def test_the_wrong_encoding_is_an_error():
    with pytest.raises(InputError, match="not in that --encoding"):
        cells(write("a.csv", "city\nZürich\n"), encoding="ascii")
    with pytest.raises(InputError, match=r"line 1: .*--encoding"):
        cells(write("a.csv", "année,y\n1,0\n".encode("cp1252")))


def test_an_endless_row_is_refused(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 64)
    monkeypatch.setattr(chunks, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(InputError, match="line 2: the row is longer than the limit"):
        sparse_rows(write("a.vw", "1 |a x\n1 |a " + "x" * 5000))


def test_a_cut_parquet_file_is_refused():
    parquet.write_table(pa.table({"x": range(100)}), "a.parquet")
    with pytest.raises(InputError, match=r"cut\.parquet: the Parquet file cannot be read"):
        parsed(write("cut.parquet", Path("a.parquet").read_bytes()[:-9]))


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("text", "options"), [(LINES, ()), (b"y;x\n" + LINES.replace(b" |a ", b";"), ("--label", "y"))], ids=["vw", "csv"]
)
def test_standard_input_equals_the_file(cli, wrap, text, options):
    command = [sys.executable, "-m", "hashlearn", "train", "-", "-o", "piped.hl", *options, *QUICK]
    subprocess.run(command, input=wrap(text), check=True)
    assert Path("piped.hl").read_bytes() == model_bytes(cli, write("data", text), *options)
