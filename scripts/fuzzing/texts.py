"""Text from a grammar, then damaged. However it is cut into chunks or shares, it must give the same rows."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

import numpy as np

from fuzzing import Check
from fuzzing.tools import BYTES, command, given, mutated
from hashlearn.features.expand import Expander
from hashlearn.features.kmers import with_dna
from hashlearn.read import chunks
from hashlearn.read.chunks import Chunk
from hashlearn.read.data import Files
from hashlearn.read.encoder import Encoder, Field, Request
from hashlearn.read.libsvm import read_libsvm
from hashlearn.read.rows import Rows, Strings
from hashlearn.read.shares import share_of
from hashlearn.read.table import Needs, padded
from hashlearn.read.vw import read_vw
from hashlearn.read.vw_hashing import VwHashing
from hashlearn.read.words import Grams, bag_of_words
from hashlearn.settings import Reading

NUMBERS = "0 1 -1 +1 2 0.5 .5 5. 1e3 1E-46 3e38 4e38 1e999 0x1F nan inf -0 12345678 4294967296".split()  # noqa: SIM905
NUMBERS += ["9" * 25, "0." + "0" * 70 + "1", "1e" + "9" * 20]
NAMES = ["a", "b", "user", "7", "12345678", "123456789012", "é", "日本", "x" * 63, "'t", "a^b", "qid"]
CELLS = [*NUMBERS, *NAMES, "", "NA", " 1 ", "1,5", "1.234,5", "$3", "50%", "2024-02-29", "03/04/2025 1:02 PM"]
CELLS += ["2025-01-01T00:00:00+01:00", '"a,b"', '"a\nb"', '"a ""b"""', '""', '"\r\n"', 'a"b', "two words here"]
LETTERS = [each.encode() for each in "İΣςǅȺßﬃ日ก’—Ａ\u200b\ufeff\x85\u0301😀\U0001ffff\U00020000\U0010ffff"]
LETTERS += [b"\xed\xa0\x80", b"\xf7\xbf\xbf\xbf", b"\xc0\x80", b"The", b"cat's", b" ", b" ", b"NA", b"w" * 64, *BYTES]
_PIECES = [*BYTES, *(each.encode() for each in NUMBERS), b"\r\n", b" |", b"::", b"\xef\xbb\xbf"]
_TRAIN = "train --solver online --bits 10 --threads 1 --skip-bad-rows --quiet"


def _number(random: Random) -> str:
    return random.choice(NUMBERS[: random.choice((6, 6, 6, 99))])


def vw_line(random: Random) -> str:
    def feature() -> str:
        name = random.choice(NAMES)
        return random.choice((name, name, f"{name}:{_number(random)}", f":{_number(random)}", f"{name}:{name}"))

    def section() -> str:
        name = random.choice(("", random.choice(NAMES), f"n:{_number(random)}"))
        return " ".join([f"|{name}", *(feature() for _ in range(random.choice((0, 1, 3, 20))))])

    header = [_number(random) for _ in range(random.choice((0, 1, 1, 1, 2, 3)))]
    return " ".join([*header, random.choice(("", "", "tag", "'7"))]) + " ".join(
        section() for _ in range(random.randint(1, 3))
    )


def _libsvm_line(random: Random) -> str:
    indices = (random.getrandbits(random.choice((3, 3, 31, 33, 63))) for _ in range(random.choice((0, 2, 20))))
    pairs = [f"{index}:{_number(random)}" for index in indices]
    return " ".join([_number(random), *["qid:3"] * (random.random() < 0.1), *pairs, random.choice(("", "# a:b"))])


def _damaged(lines: Sequence[str], random: Random) -> bytes:
    text = random.choice(("\n", "\n", "\r\n")).join(lines).encode()
    return mutated(text, random, _PIECES) if random.random() < 0.8 else text


def _content(parts: Sequence[Rows]) -> list[bytes]:
    arrays = ([np.diff(rows.starts), rows.hashes, rows.values, rows.labels, rows.skipped] for rows in parts)
    return [np.concatenate(column).tobytes() for column in zip(*arrays, strict=True)]


def _sparse(make_line: Callable[[Random], str], reader: Callable[[Random], Any], *commands: str) -> Check:
    def check(random: Random) -> None:
        text = _damaged([make_line(random) for _ in range(random.randint(1, 6))], random) + b"\n"
        read = functools.partial(reader(random), with_groups=random.random() < 0.5, with_origins=random.random() < 0.2)

        def rows_of(part: bytes, skip: bool = True) -> Rows:
            return read(Chunk(padded(part), len(part), part.count(b"\n"), "fuzz", 1, 0), skip_bad_rows=skip)

        with given(text):
            whole, cut = rows_of(text), text.index(b"\n", random.randrange(len(text))) + 1
            assert np.isfinite(whole.values).all() and not np.isinf(whole.labels).any()
            assert _content([whole]) == _content([rows_of(text[:cut]), rows_of(text[cut:])])
            rows_of(text, skip=False)
        if random.random() < 0.01:
            Path("data").write_bytes(text)
            with given(text):
                command(random.choice(commands), "data")

    return check


def vw() -> Check:
    return _sparse(vw_line, lambda _: read_vw, _TRAIN, f"{_TRAIN} --format vw --task regression --cross *:*")


def vw_hashing() -> Check:
    def reader(random: Random) -> Any:
        hashing = VwHashing(random.choice((0, 2**32 - 1)), *(random.random() < 0.5 for _ in range(3)))
        return functools.partial(read_vw, hashing=hashing)

    return _sparse(vw_line, reader, "vw -b 10 -p out -d", "vw -b 10 -q :: --ngram 2 --invert_hash out -d")


def libsvm() -> Check:
    return _sparse(_libsvm_line, lambda _: read_libsvm, _TRAIN, f"{_TRAIN} --format libsvm --task regression")


def _cells(data: Any) -> list[Any]:
    tables = [piece.parse() for piece in data.pieces(Needs(), 1)]
    rows = ((table, row) for table in tables for row in np.flatnonzero(table.sound))
    return [[table.cell(column, row) for column in range(len(table.names))] for table, row in rows]


def csv() -> Check:
    fields = tuple(map(Field, "abcd", ("category", "number", "date", "text")))

    def check(random: Random) -> None:
        delimiter, kinds = random.choice(",,;\t|"), [random.sample(CELLS, random.choice((2, 9))) for _ in range(5)]
        lines = [delimiter.join(map(random.choice, kinds)) for _ in range(random.choice((1, 5, 40)))]
        text = _damaged([delimiter.join("yabcd"), *lines], random)
        Path("data.csv").write_bytes(text)
        decimal, dates = random.choice((None, "comma")), random.choice((None, "dmy"))
        reading = Reading(skip_bad_rows=random.random() < 0.7, decimal=decimal, dates=dates)
        with given((text, reading)):
            data, shards = Files(["data.csv"], reading), random.randint(2, 4)
            whole = _cells(data)
            assert whole == [row for shard in range(shards) for row in _cells(share_of(data, shard, shards))]
            for piece in data.pieces(Needs(), 1):
                Encoder("table", fields).rows(piece.parse(), Request(reading, label="y"))
        with given((text, reading)), mock.patch.object(chunks, "CHUNK_BYTES", random.choice((16, 64, 100))):
            _cells(data)
        if random.random() < 0.05:
            with given(text):
                command(f"{_TRAIN} data.csv --label y --task multiclass")

    return check


def jsonl() -> Check:
    fields = tuple(map(Field, "abc", ("category", "number", "text"), [True] * 3))
    values = [*NUMBERS[:6], "null", "true", "[1]", '"a\\"b"', '"\\u00e9"', *(f'"{name}"' for name in NAMES)]

    def check(random: Random) -> None:
        kinds, gap = [random.sample(values, random.choice((1, 2, 9))) for _ in range(4)], random.choice(("", " "))
        rows = (zip("yabc", map(random.choice, kinds), strict=True) for _ in range(random.choice((1, 5, 40))))
        lines = ["{" + f",{gap}".join(f'"{key}":{gap}{value}' for key, value in row) + "}" for row in rows]
        Path("data.jsonl").write_bytes(text := _damaged(lines, random))
        reading = Reading(skip_bad_rows=random.random() < 0.7)
        with given((text, reading)):
            for piece in Files(["data.jsonl"], reading).pieces(Needs(), 1):
                Encoder("table", fields).rows(piece.parse(), Request(reading, label="y"))

    return check


def _strings(texts: Sequence[bytes]) -> Strings:
    edges = np.cumsum([0, *map(len, texts)])
    return Strings(padded(b"".join(texts)), edges[:-1], edges[1:])


def words() -> Check:
    def check(random: Random) -> None:
        alphabet = random.sample(LETTERS, random.choice((1, 3, 20)))
        texts = [b"".join(random.choices(alphabet, k=random.choice((0, 1, 2, 9, 64, 300)))) for _ in range(3)]
        grams = Grams(random.getrandbits(32), random.choice((1, 2, 8)), random.choice((0, 0, 1, 3, 8)))
        with given((texts, grams)):
            bag, alone = bag_of_words(_strings(texts), grams), bag_of_words(_strings(texts[1:2]), grams)
            middle = slice(*bag.starts[1:3])
            assert np.array_equal(bag.hashes[middle], alone.hashes[: alone.starts[1]])
            assert abs(np.square(bag.values[middle]).sum() - 1) < 1e-3

    return check


def dna() -> Check:
    def check(random: Random) -> None:
        length, alphabet = (
            random.choice((1, 2, 7, 15, 16, 17, 32, 33, 60, 141)),
            random.choice(("ACGT", "acgtuN-", "N")),
        )
        lines = [f"{row % 2},{''.join(random.choices(alphabet, k=length))}" for row in range(random.randint(1, 9))]
        Path("data.csv").write_bytes(text := b"y,s\n" + _damaged(lines, random))
        encoder = Encoder("table", (Field("s", "dna", length=length, middle=random.randint(0, length)),))
        reading = Reading(skip_bad_rows=random.random() < 0.8)
        with given((text, encoder)):
            expander = with_dna(Expander(bits := random.choice((1, 5, 18))), encoder, one_output=random.random() < 0.5)
            for piece in Files(["data.csv"], reading).pieces(Needs(), 1):
                for block in expander.blocks(encoder.rows(piece.parse(), Request(reading, label="y"))):
                    assert block.slots.max(initial=0) >> bits == 0 and np.isfinite(block.values).all()
        if random.random() < 0.02:
            with given(text):
                command(f"{_TRAIN} data.csv --label y --dna s -o m.hl")
                command("predict m.hl data.csv --skip-bad-rows --quiet")

    return check
