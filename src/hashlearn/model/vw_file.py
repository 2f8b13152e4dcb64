"""Reading the binary models of Vowpal Wabbit 9. All is little-endian, and a string is a length and its bytes."""

import os
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from hashlearn.errors import InputError, quoted
from hashlearn.learn.rules import CELL, WEIGHT
from hashlearn.learn.state import FEATURES, ROWS
from hashlearn.model.vw_model import VwModel, snapshot_from
from hashlearn.model.vw_plan import VwPlan, check_flags
from hashlearn.vw_flags import FLAGS, Flags, set_flag

_HARMLESS = ("random_seed", "indexing")  # kept options that change no weight's meaning
_OPTION = re.compile(r" --(\w+)(?: (.*?))??(?= --\w+(?: |$)|$)", re.DOTALL)


class _Cursor:
    def __init__(self, content: bytes) -> None:
        self.content, self.at = content, 0

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from("<" + layout, self.content, self.at)
        self.at += struct.calcsize("<" + layout)
        return values

    def text(self, length: int | None = None) -> str:
        return os.fsdecode(self.take(f"{length or self.take('I')[0]}s")[0].rstrip(b"\0"))


def read_vw_model(path: Path) -> VwModel:
    try:
        return _read(_Cursor(path.read_bytes()))
    except struct.error:
        raise InputError(f"{path}: the VW model is cut short") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read(cursor: _Cursor) -> VwModel:
    if not (version := cursor.text()).startswith("9."):
        raise InputError(
            f"this is a model of VW {version}, and only those of VW 9 can be read; have VW 9 save it again"
        )
    cursor.text()  # its id
    _, low, high, bits, topics = cursor.take("cffII")
    if topics:
        raise InputError("the VW model was trained with --lda, which hashlearn does not support")
    flags: Flags = {}
    set_flag(flags, "bit_precision", str(bits))
    for name in "ngram", "skips":
        for _ in range(cursor.take("I")[0]):
            set_flag(flags, name, cursor.text(3))
    others = _read_options(cursor.text(), flags)
    check_flags({}, flags)
    if flags.get("oaa") and (low, high) == (-50, 50):  # no other loss for classes has that range
        flags["loss_function"] = "logistic"
    plan = VwPlan.of(flags)
    totals, lengths, columns, counts = plan.fresh_totals(), None, [WEIGHT], (0, 0)
    totals[:2] = low, high
    if cursor.take("II?")[2]:  # after the header's checksum: whether it can go on learning
        _, length, time, *_, rows, features, weight, _, _, gravity, contraction = cursor.take("f4d3f3d2Q2dQ2d")
        totals[2:], lengths, counts = (time, contraction, gravity), plan.fresh_lengths(), (rows, features)
        lengths[0] = length, weight  # VW saves only the first class's
        columns = plan.columns
    slots, cells = _read_weights(cursor, bits, columns)
    if not (np.isfinite(totals).all() and np.isfinite(cells[:, WEIGHT]).all()):
        raise InputError("the VW model has weights that are not finite; it is damaged, or its training diverged")
    snapshot = snapshot_from(plan, slots, cells)
    snapshot.counts[[ROWS, FEATURES]] = [min(count, 2**62) for count in counts]
    return VwModel(plan, snapshot, totals, lengths, {"0": 0, "1": 1}.get(others.get("indexing", "")))


def _read_options(text: str, flags: Flags) -> dict[str, str]:
    """Adds to `flags`, and returns the harmless others. A value may hold spaces, for the unnamed namespace."""
    found = [(option[1], option[2]) for option in _OPTION.finditer(text)]
    if unknown := [f"--{name}" for name, _ in found if name not in FLAGS and name not in _HARMLESS]:
        raise InputError(
            f"the VW model was trained with {', '.join(dict.fromkeys(unknown))}, which hashlearn does not support"
        )
    if _OPTION.sub("", text).strip():
        raise InputError(f"the VW model is damaged: its options are {quoted(text)}")
    for name, value in found:
        if name in FLAGS:
            set_flag(flags, name, value)
    return {name: value for name, value in found if name in _HARMLESS}


def _read_weights(cursor: _Cursor, bits: int, columns: list[int]) -> tuple[Any, Any]:
    record = np.dtype([("slot", "<u4"), ("cell", "<f4", (len(columns),))])
    if (len(cursor.content) - cursor.at) % record.itemsize:
        raise InputError("the VW model is cut short, or holds more than a linear model's weights")
    records = np.frombuffer(cursor.content, record, offset=cursor.at)
    if (records["slot"][1:] < records["slot"][:-1]).any():  # as under --sparse_weights
        records = records[records["slot"].argsort()]
    slots, cells = records["slot"].copy(), np.zeros((len(records), CELL), np.float32)
    if (slots[1:] <= slots[:-1]).any() or slots.max(initial=0) >> bits:
        raise InputError("the VW model is damaged, or holds more than a linear model's weights")
    cells[:, columns] = records["cell"]
    return slots, cells
