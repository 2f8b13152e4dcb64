"""A click log with a planted logistic model.

A row has 13 log-normal counts, a fifth of them missing, and 26 categories spelled as eight hex digits.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hashlearn.arrays import I64, U8, U32, U64, Mask

if TYPE_CHECKING:
    import pyarrow

COUNTS = [f"i{number}" for number in range(1, 14)]
CATEGORIES = [f"c{number}" for number in range(1, 27)]
# fmt: off
_CARDINALITIES = np.array([
    1_400, 550, 10_000_000, 2_200_000, 300, 24, 12_000, 630, 3, 93_000, 5_600, 8_300_000, 3_200,
    27, 15_000, 5_400_000, 10, 5_600, 1_900, 4, 7_000_000, 18, 15, 290_000, 105, 140_000,
])
# fmt: on
_MISSING = -1
_BATCH = 100_000


class Clicks(NamedTuple):
    clicked: Mask
    counts: I64  # one row for each column of the log
    categories: U32


def _scrambled(keys: U64) -> U64:
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        keys = (keys ^ (keys >> np.uint64(33))) * np.uint64(multiplier)
    return keys ^ (keys >> np.uint64(33))


def clicks(rows: int, seed: int) -> Iterator[Clicks]:
    """Batches of rows. Every seed draws from the same planted model, so another seed gives held-out rows."""
    random = np.random.default_rng(seed)
    planted = np.random.default_rng(0)
    log_means = planted.uniform(0.5, 4, (len(COUNTS), 1))
    count_effects = planted.normal(0, 0.15, (len(COUNTS), 1))
    columns = np.arange(1, len(CATEGORIES) + 1, dtype=np.uint64)[:, None]
    for first in range(0, rows, _BATCH):
        size = min(_BATCH, rows - first)
        counts = random.lognormal(log_means, 1.2, (len(COUNTS), size)).astype(np.int64)
        present = random.random(counts.shape) >= 0.2
        ids = _CARDINALITIES[:, None] ** (random.random((len(CATEGORIES), size)) ** 1.6)
        keys = _scrambled(ids.astype(np.uint64) | columns << np.uint64(32))
        category_effects = (keys >> np.uint64(32)) / 2**32 - 0.5
        margins = (
            0.8 * category_effects.sum(0) + (present * count_effects * (np.log1p(counts) - log_means)).sum(0) - 1.3
        )
        clicked = random.logistic(size=size) < margins
        yield Clicks(clicked, np.where(present, counts, _MISSING), keys.astype(np.uint32))


def _hex_strings(ids: U32) -> "pyarrow.Array":
    import pyarrow

    digits: U8 = np.frombuffer(ids.astype(">u4").tobytes().hex().encode(), np.uint8)
    offsets = np.arange(0, len(digits) + 1, 8, dtype=np.int32)
    return pyarrow.Array.from_buffers(pyarrow.string(), len(ids), [None, *map(pyarrow.py_buffer, (offsets, digits))])


def as_table(batch: Clicks) -> "pyarrow.Table":
    import pyarrow

    columns = {"click": pyarrow.array(batch.clicked.astype(np.int64))}
    columns |= {
        name: pyarrow.array(each, mask=each == _MISSING) for name, each in zip(COUNTS, batch.counts, strict=True)
    }
    columns |= {name: _hex_strings(each) for name, each in zip(CATEGORIES, batch.categories, strict=True)}
    return pyarrow.table(columns)


def as_vw_text(batch: Clicks) -> bytes:
    import pyarrow
    from pyarrow.compute import binary_join_element_wise as join

    table = as_table(batch)
    labels = pyarrow.array(["-1", "1"]).take(table["click"])
    counts = [join(name, table[name].cast("string"), ":") for name in COUNTS]
    lines = join(labels, "|i", *counts, "|c", *table.select(CATEGORIES).columns, " ", null_handling="skip")
    return "".join(line + "\n" for line in lines.to_pylist()).encode()
