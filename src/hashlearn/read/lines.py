"""One row for a model that learned from VW text or indexed input, spelled as a line and read like any other."""

import functools
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any

from hashlearn.errors import InputError, quoted
from hashlearn.read.chunks import Chunk
from hashlearn.read.libsvm import read_libsvm
from hashlearn.read.rows import Rows
from hashlearn.read.table import padded
from hashlearn.read.vw import UNNAMED_NAMESPACE, read_vw
from hashlearn.read.vw_hashing import VwHashing

_SEPARATOR = re.compile(r"[\x00- |:]")


def rows_from_one(
    row: Any, kind: str, with_groups: bool, hashing: VwHashing | None = None, *, with_origins: bool = False
) -> Rows:
    line = spelled(row, kind).rstrip("\r\n").encode(errors="replace") + b"\n"
    read: Callable[..., Rows] = functools.partial(read_vw, hashing=hashing) if kind == "vw" else read_libsvm
    chunk = Chunk(padded(line), len(line), line.count(b"\n"), "the row", 1, 0)
    rows = read(chunk, with_groups=with_groups, skip_bad_rows=False, with_origins=with_origins)
    if len(rows) != 1:
        raise InputError(f"predict_one takes one row, not {len(rows)}")
    return rows


def spelled(row: Any, kind: str) -> str:
    """`row` is a line of text; or a dict by namespace for VW, and a dict by index or a list for indexed input."""
    try:
        return row if isinstance(row, str) else _vw_line(row) if kind == "vw" else _libsvm_line(row)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"the row: a value is not a number ({error})") from None


def _libsvm_line(row: Any) -> str:
    pairs = row.items() if isinstance(row, Mapping) else enumerate(row)
    return " ".join(["0", *(f"{_name(index)}:{float(value)!r}" for index, value in pairs)])


def _vw_line(row: Any) -> str:
    if not isinstance(row, Mapping):
        raise InputError(f"predict_one takes a line of VW text or a dict by namespace, not a {type(row).__name__}")
    return " ".join(["|", *(_section(namespace, features) for namespace, features in row.items())])


def _section(namespace: Any, features: Any) -> str:
    if isinstance(features, numbers.Number):
        return f"| {_feature(namespace, features)}"
    if isinstance(features, Mapping):
        features = [_feature(name, value) for name, value in features.items()]
    elif not isinstance(features, str):
        features = list(map(_name, features or ()))
    name = "" if namespace == UNNAMED_NAMESPACE else _name(namespace)
    return f"|{name} {features if isinstance(features, str) else ' '.join(features)}"


def _feature(name: Any, value: Any) -> str:
    return f"{_name(name)}:{_name(value) if isinstance(value, str) else repr(float(value))}"


def _name(name: Any) -> str:
    if _SEPARATOR.search(str(name)):
        raise InputError(f"the row: {quoted(str(name))} holds a space, a bar or a colon, which no feature's name can")
    return str(name)
