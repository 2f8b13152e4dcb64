import contextlib
import json
import random

import pytest
from reading_tools import cells, encoded, model_bytes, mutations, refusal, roles, write

from hashlearn.errors import InputError
from hashlearn.read import chunks, stream
from hashlearn.read.flat_json import flat_cells
from hashlearn.read.memory import InMemory
from hashlearn.read.table import padded
from hashlearn.settings import Reading

pytestmark = pytest.mark.usefixtures("cli")


def lines(records):
    return write("a.jsonl", "".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize("chunk_bytes", [10, 1 << 20])
@pytest.mark.parametrize(
    ("records", "columns"),
    [
        ([{"x": 1}, {"x": "1"}, {"x": 1.5}], {}),
        ([{"x": "12"}, {"x": "34"}, {"x": "5.5"}], {}),
        ([{"x": 2**64 - 1}, {"x": 2**64 - 2}, {"x": 2**53 + 1}], {}),
        ([{"x": [2**64 - 1]}, {"x": [2**64 - 2]}], {}),
        ([{"x": 1}, {"x": 2, "late": "a"}, {"x": None}], {}),
        ([{"x": "a"}, {"X": "b"}], {}),
        ([{"x": {"a": 1, "b": {"c": "d"}}}, {"x": None}, {"x": {"a": 2}}], {}),
        ([{"x": ["a", "b"]}, {"x": []}, {"x": None}, {"x": ["a", None]}], {}),
        ([{"x": "31/01/2024"}, {"x": "01/02/2024"}], {}),
        ([{"x": "2024-01-31"}, {"x": "2024-02-01T10:00:00Z"}], {"categorical": ("x",)}),
        ([{"x": {"days": ["2024-01-31"], "n": None}}, {"x": {"days": ["2024-02-01"], "n": 1}}], {}),
        ([{"x": 12345678901.0}, {"x": 0.5}, {"x": 1e-7}, {"x": None}], {"categorical": ("x",)}),
    ],
)
def test_a_file_equals_its_dicts_however_it_is_cut(monkeypatch, records, columns, chunk_bytes):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    assert encoded(lines(records), **columns)[1] == encoded(InMemory(records, Reading()), **columns)[1]


def test_dates_keep_their_spelling_even_late_in_a_chunk():
    found = cells(lines([{"a": "2024-01-30"}] * 600 + [{"a": "2024-01-31", "b": "2024-02-01T10:00"}]))
    assert found[-1] == ["2024-01-31", "2024-02-01T10:00"]


@pytest.mark.parametrize(
    "line", ['{"x": 1', "null", "[1]", "5", '{"x": 1} {"x": 2}', '{"x": 1, "x": 2}', '{"x":\t' + "[" * 5000]
)
def test_a_bad_line_is_refused_or_skipped(cli, line):
    good = '{"x": 1, "y": 0}\n\n', '{"x": 2, "y": 1}\n'
    write("a.jsonl", f"{good[0]}{line}\n{good[1]}")
    assert "a.jsonl, line 3: the line is not one JSON object" in refusal(cli, "a.jsonl", "--label", "y")
    skipping = model_bytes(cli, "a.jsonl", "--label", "y", "--skip-bad-rows")
    assert skipping == model_bytes(cli, write("b.jsonl", "".join(good)), "--label", "y")


def test_a_bad_value_is_placed_by_line_not_by_record():
    with pytest.raises(InputError, match="line 6: 'many' in column 'x'"):
        encoded(write("a.jsonl", '{"x": "1"}\n\n{"x": "2"}\n{"x": "3"}\n\n{"x": "many"}\n'))


def test_a_key_after_the_sample_is_never_dropped(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(stream, "SAMPLE_CELLS", 100)
    lines([{"x": 1}] * 500 + [{"x": 1, "late": None}] * 300 + [{"x": 2, "late": "a"}])
    with pytest.raises(InputError, match=r"line 801: .*'late'.*--categorical"):
        encoded("a.jsonl")
    assert roles("a.jsonl", categorical=("late",)) == {"late": "category", "x": "number"}
    assert roles("a.jsonl", ignore=("late",)) == {"x": "number"}


def test_damage_anywhere_gives_rows_or_a_message():
    text = b'{"a": 1.5, "b": ["x", "y"], "c": {"d": "2024-01-31"}}\n{"a": null, "b": [], "c": {"d": null}}\n'
    for damaged in mutations(text, b'{}[]":,\n\\ 1n\0\xff', random.Random(0), 300):
        with contextlib.suppress(InputError):
            encoded(write("a.jsonl", damaged), Reading(skip_bad_rows=True))


def test_the_flat_reader_takes_only_what_python_reads_alike():
    text = b'{"a": -1.5, "long key": "x y", "c":true}\n{"a":0.25,"c":null}\r\n{"long key": "", "c": 100}\n'
    taken = 0
    for damaged in [text, *mutations(text, b'{}[]":,\n\\ 10.-e', random.Random(0), 5000)]:
        whole = damaged.removesuffix(b"\n") + b"\n"
        if found := flat_cells(chunks.Chunk(padded(whole), len(whole), whole.count(b"\n"), "", 1, 0)):
            taken, (names, grid) = taken + 1, found
            records = [json.loads(line, parse_int=str) for line in whole.split(b"\n")[:-1]]
            values = [record.get(name) for record in records for name in names]
            expected = ["" if each is None else each if isinstance(each, str) else json.dumps(each) for each in values]
            assert grid.text[: grid.edges[len(values)]].tobytes().decode().split("\0") == expected
            assert all(record.keys() <= set(names) for record in records)
    assert taken > 50
