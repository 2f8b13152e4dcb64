"""A column's cells as they are spelled, for kernels that compare strings. Each byte travels as a feature, in order."""

import itertools
from typing import Any

import numpy as np

from hashlearn.read.rows import Rows, Strings
from hashlearn.read.scalars import Features
from hashlearn.read.words import bag_of_items


def bag_of_bytes(strings: Strings) -> Features:
    starts, text = strings.packed()
    return bag_of_items(starts, text.astype(np.uint32))


def spelled_rows(rows: Rows) -> Any:
    """The strings again, from rows that have no other features."""
    return decoded(rows.hashes.astype(np.uint8).tobytes(), rows.starts)


def decoded(text: bytes, starts: Any) -> Any:
    cuts = itertools.pairwise(starts.tolist())
    return np.fromiter((text[start:end].decode(errors="surrogateescape") for start, end in cuts), object)
