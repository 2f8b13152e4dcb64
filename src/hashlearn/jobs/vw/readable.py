"""`--readable_model` and `--invert_hash`: VW's header, and then a line for each slot in use."""

from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from hashlearn.arrays import U32
from hashlearn.jobs.vw.text import weight_lines
from hashlearn.learn.rules import WEIGHT
from hashlearn.learn.state import FEATURES, IMPORTANCE, LOSS, ROWS
from hashlearn.model.vw_model import VwModel
from hashlearn.read.rows import Strings
from hashlearn.vw_flags import FLAGS

_VERSION = "9.11.9"  # whose layout this is
_SLOTS_AT_ONCE = 1 << 16


def write_readable(model: VwModel, out: BinaryIO, names_of: Callable[[U32], Strings] | None = None) -> None:
    out.write("".join(line + "\n" for line in _header(model)).encode("latin-1"))
    snapshot, columns = model.snapshot(), [WEIGHT] if model.lengths is None else model.plan.columns
    for first in range(0, len(snapshot.slots), _SLOTS_AT_ONCE):
        slots, cells = snapshot.slots[first : first + _SLOTS_AT_ONCE], snapshot.cells[first : first + _SLOTS_AT_ONCE]
        out.write(weight_lines(slots, np.ascontiguousarray(cells[:, columns]), names_of and names_of(slots)).data)


def _header(model: VwModel) -> list[str]:
    plan, (low, high, time, contraction, gravity) = model.plan, model.totals
    apart = {"ngram": plan.options.ngram, "skip": plan.options.skips}
    options = [
        f" --{name}" + ("" if FLAGS[name].read is None else f" {each}")
        for name, value in sorted(plan.flags.items())
        if name not in ("bit_precision", "ngram", "skips")
        for each in (value if FLAGS[name].repeats else [value])
    ]
    lines = [f"Version {_VERSION}", "Id ", f"Min label:{low:g}", f"Max label:{high:g}", f"bits:{plan.bits}", "lda:0"]
    lines += [f"{len(sizes)} {name}:{''.join(size + ' ' for size in sizes)}" for name, sizes in apart.items()]
    lines += ["options:" + "".join(options), "Checksum: 0", f":{int(model.lengths is not None)}"]
    if model.lengths is None:
        return lines
    counts, sums = model.learned.counts, model.learned.sums
    state = {
        "initial_t": plan.fresh_totals()[2],
        "norm normalizer": model.lengths[0, 0],
        "t": time,
        "sum_loss": sums[LOSS] * (1 if plan.options.oaa else plan.loss_factor),
        "sum_loss_since_last_dump": 0,
        "dump_interval": 1,
        "min_label": low,
        "max_label": high,
        "weighted_labeled_examples": sums[IMPORTANCE],
        "weighted_labels": 0,
        "weighted_unlabeled_examples": 0,
        "example_number": counts[ROWS],
        "total_features": counts[FEATURES],
        "total_weight": model.lengths[0, 1],
        "sd::oec.weighted_labeled_examples": 0,
        "current_pass": 1,
        "l1_state": gravity,
        "l2_state": contraction,
    }
    return lines + [
        f"{name} {number:{'d' if isinstance(number, np.integer) else 'g'}}" for name, number in state.items()
    ]
