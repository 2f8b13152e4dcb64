"""What the tests of the readers share."""

import math
from pathlib import Path
from typing import NamedTuple

import mmh3
import numpy as np

from hashlearn.jobs.planning import first_needs, sample_data, training_request
from hashlearn.read.data import Files
from hashlearn.read.stream import Stream
from hashlearn.read.table import Needs
from hashlearn.settings import Columns, Reading, Settings

QUICK = ("--solver", "online", "--bits", "16", "--quiet")


class Row(NamedTuple):
    label: float | None
    features: list[tuple[int, float]]
    weight: float = 1.0
    offset: float = 0.0
    tag: str = ""


def murmur(name, seed=0):
    return mmh3.hash(name, seed, signed=False)


def single(value):
    return float(np.float32(value))


def write(path, content):
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def unpacked(parts):
    """Pieces of Rows as one plain list, with None for a skipped row."""
    found = []
    for rows in parts:
        for at, label in enumerate(rows.labels.tolist()):
            span = slice(rows.starts[at], rows.starts[at + 1])
            features = list(zip(rows.hashes[span].tolist(), rows.values[span].tolist(), strict=True))
            tag = rows.ids.at(at) if rows.ids else ""
            row = Row(None if math.isnan(label) else label, features, rows.weights[at], rows.offsets[at], tag)
            found.append(None if rows.skipped[at] else row)
    return found


def parsed(path, needs=None, **reading):
    return [piece.parse() for piece in Files([path], Reading(**reading)).pieces(needs or Needs(), 1)]


def sparse_rows(path, **reading):
    return unpacked(parsed(path, **reading))


def cells(path, *wanted, **reading):
    """A table's names, then each of its rows; None for one that could not be split."""
    tables = parsed(path, Needs(wanted), **reading)
    return [list(tables[0].names)] + [
        [table.cell(column, row) for column in range(len(table.names))] if table.sound[row] else None
        for table in tables
        for row in range(table.count)
    ]


def encoded(data, reading=None, **columns):
    """The encoder that a table gives, and its rows."""
    data = data if hasattr(data, "pieces") else Files([data], reading or Reading())
    settings = Settings(Columns(**columns))
    stream = Stream(data, first_needs(settings), 1)
    encoder, _ = sample_data(stream, settings)
    request = training_request(encoder, data.reading, False, strict=True)
    return encoder, unpacked(stream.map(encoder, request, lambda rows: rows))


def roles(data, **columns):
    return {field.name: field.role for field in encoded(data, **columns)[0].fields}


def model_bytes(cli, *arguments):
    cli("train", *arguments, "-o", "m.hl", *QUICK)
    return Path("m.hl").read_bytes()


def refusal(cli, *arguments):
    message = cli.error("train", *arguments, "-o", "refused.hl", *QUICK)
    assert not Path("refused.hl").exists()
    return " ".join(message.split())


def mutations(text, alphabet, random, count):
    """Copies of `text`, each with a few bytes put in, changed or cut out."""
    for _ in range(count):
        changed = bytearray(text)
        for _ in range(random.randint(1, 6)):
            at = random.randrange(len(changed) + 1)
            changed[at : at + random.randint(0, 3)] = random.choices(alphabet, k=random.randint(0, 3))
        yield bytes(changed)
