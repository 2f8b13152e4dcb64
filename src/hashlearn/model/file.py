"""The model file: safetensors with a checksum. `docs/model-format.md` specifies it."""

import itertools
import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from isal.isal_zlib import crc32

from hashlearn import hashing
from hashlearn.atomic import replacing
from hashlearn.checksum import checksum_of
from hashlearn.conforming import MALFORMED
from hashlearn.errors import InputError
from hashlearn.learn.state import State
from hashlearn.model.weights import SlotsInUse, Snapshot

FORMAT_VERSION = 1
VW_IDENTITY = "murmur3-x86-32/vw/9"
_KEY = "hashlearn"
_MAGIC = b'{"__metadata__":{"%s":' % _KEY.encode()


class _Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    parts: Iterable[Any]


def write_model(path: Path, description: dict[str, Any], learned: State | Snapshot) -> None:
    """`description` is JSON, but for the `arrays` in it.

    Streamed rather than handed to the safetensors library, which would need two more copies of the table.
    """
    if isinstance(learned, State):
        used, intercepts = SlotsInUse(learned.table), learned.intercepts[: learned.outputs]
        shape, slots, cells = (used.count, learned.table.shape[1]), used.slots(), used.cells()
    else:
        intercepts = learned.intercepts
        shape, slots, cells = learned.cells.shape, iter([learned.slots]), iter([learned.cells])
    tensors = {  # copied, or racing threads could change them between the write and the checksum
        "intercepts": _Tensor("F64", intercepts.shape, [intercepts.copy()]),
        "sums": _Tensor("F64", learned.sums.shape, [learned.sums.copy()]),
        "counts": _Tensor("I64", learned.counts.shape, [learned.counts.copy()]),
        "slots": _Tensor("U32", shape[:1], slots),
        "cells": _Tensor("F32", shape, cells),
        **{name: _whole(array) for name, array in description["arrays"].items()},
        "checksum": _Tensor("U32", (1,), []),
    }
    description = {name: value for name, value in description.items() if name != "arrays"}
    header = _header({"version": FORMAT_VERSION, "hash": hashing.IDENTITY, **description}, tensors)
    checksum = 0
    with replacing(path) as file:
        for part in itertools.chain([header], *(tensor.parts for tensor in tensors.values())):
            file.write(part)
            checksum = crc32(part, checksum)
        file.write(checksum.to_bytes(4, "little"))


def _whole(array: Any) -> _Tensor:
    return _Tensor(f"{array.dtype.kind.upper()}{8 * array.itemsize}", array.shape, [array.ravel()])


def _header(description: dict[str, Any], tensors: dict[str, _Tensor]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": {_KEY: json.dumps(description, allow_nan=False)}}
    offset = 0
    for name, (dtype, shape, _) in tensors.items():
        end = offset + math.prod(shape) * int(dtype[1:]) // 8
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": (offset, end)}
        offset = end
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def is_model(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8 + len(_MAGIC))[8:] == _MAGIC


def is_from_vw(path: Path) -> bool:
    """Its models begin with their version."""
    with path.open("rb") as file:
        return bool(re.match(rb"[\x04-\x20]\0\0\0\d+\.\d+", file.read(12)))


def read_model(path: Path) -> tuple[dict[str, Any], Snapshot]:
    from safetensors import SafetensorError, safe_open

    with path.open("rb") as file:
        _verify(file, path)
    try:
        with safe_open(path, "numpy") as stored:
            description = json.loads(stored.metadata()[_KEY], parse_constant=int)  # which refuses NaN
            if description["version"] > FORMAT_VERSION or description["hash"] not in (hashing.IDENTITY, VW_IDENTITY):
                raise InputError(
                    f"{path}: the model has format {description['version']} and the hash {description['hash']}, but "
                    f"this release knows format {FORMAT_VERSION} and {hashing.IDENTITY}; upgrade hashlearn"
                )
            others = set(stored.keys()) - {*Snapshot._fields, "checksum"}
            description["arrays"] = {name: stored.get_tensor(name) for name in others}
            return description, Snapshot(*map(stored.get_tensor, Snapshot._fields))
    except InputError:
        raise
    except (SafetensorError, *MALFORMED) as error:
        raise InputError(f"{path}: the model file is malformed ({error})") from None


def _verify(file: BinaryIO, path: Path) -> None:
    if not is_model(path):
        raise InputError(f"{path}: this is not a hashlearn model")
    checksum = checksum_of(file, os.fstat(file.fileno()).st_size - 4)
    if file.read(4) != checksum.to_bytes(4, "little"):
        raise InputError(f"{path}: the model file is cut short or altered: its checksum does not match")
