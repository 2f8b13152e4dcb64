"""A factor for each column of a table, so that those that tell most count most in a distance."""

from collections.abc import Sequence

import numpy as np

from hashlearn.arrays import F32, I32
from hashlearn.read.encoder import Encoder
from hashlearn.read.rows import NO_GROUP, Rows
from hashlearn.read.scalars import VALUE_CODE


def columns_of(rows: Rows, encoder: Encoder) -> I32:
    """Each feature's field. The parts of dates that no cross would take share one more, after the last."""
    columns = np.where(rows.feature_groups == NO_GROUP, len(encoder.fields), rows.feature_groups)
    codes = np.array([field.seed for field in encoder.fields], np.uint32) + np.uint32(VALUE_CODE)
    order = np.argsort(codes)
    nearest = order[np.searchsorted(codes, rows.hashes, sorter=order) % len(codes)]
    return np.where((rows.feature_groups == NO_GROUP) & (codes[nearest] == rows.hashes), nearest, columns)


def scaled_by_column(rows: Rows, encoder: Encoder, scales: Sequence[float]) -> F32:
    return rows.values * np.array(scales, np.float32)[columns_of(rows, encoder)]
