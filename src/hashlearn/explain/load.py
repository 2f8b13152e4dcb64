"""Is the table big enough? n features that take K slots each leave a share exp(−nK/m) of m slots empty."""

import math
from dataclasses import dataclass

import numpy as np

from hashlearn.explain.labels import refuse_kernels
from hashlearn.learn.state import State
from hashlearn.model.model import Model
from hashlearn.model.weights import SlotsInUse
from hashlearn.settings import MAX_BITS

CROWDED = 0.25
_SLOTS_PER_WEIGHT = 16
_FEWEST_BITS = 18  # such a table costs next to nothing, and among few features every collision matters
_GLANCE = 1 << 16


@dataclass(frozen=True)
class TableLoad:
    bits: int
    load: float  # the share of slots in use
    distinct_features: int
    colliding_share: float  # of occurrences, those whose feature shares a slot with another
    advised_bits: int
    crowded: bool
    basis: str  # "counted" in data; "estimated"; or "at least", if the table is too full to tell

    @staticmethod
    def of(model: Model, load: float, distinct: float, colliding: float, basis: str, fitting: int = 0) -> "TableLoad":
        """`fitting` is a number of bits that is known to leave no collision, if any is."""
        roomy = math.ceil(math.log2(max(_SLOTS_PER_WEIGHT * distinct * model.outputs, 1 << _FEWEST_BITS)))
        advised = min(roomy, fitting or MAX_BITS, MAX_BITS)
        return TableLoad(model.plan.bits, load, round(distinct), colliding, advised, colliding > CROWDED, basis)

    def __str__(self) -> str:
        about, bits = {"counted": ("", ""), "estimated": ("about ", ""), "at least": ("at least ", " or more")}[
            self.basis
        ]
        verdict = f"--bits {self.advised_bits}{bits} is advised" if self.advised_bits > self.bits else "there is room"
        return (
            f"{self.load:.1%} full, with {about}{self.distinct_features:,} features; "
            f"{about}{self.colliding_share:.1%} of occurrences collide; {verdict}"
        )


def chance_of_sharing(distinct: float, model: Model) -> float:
    """That some other feature's slots overlap those of a given one."""
    return -math.expm1(-max(distinct - 1, 0) * (2 * model.outputs - 1) / (1 << model.plan.bits))


def table_load(model: Model) -> TableLoad:
    """From the model alone."""
    refuse_kernels(model)
    slots = 1 << model.plan.bits
    load = _load_of_last(slots, model)
    # Indices that fit the table keep their place. Only those that were hashed reach the top of it, as a rule.
    hashed_load = min(_load_of_last(max(slots // 16, 1), model), load) if model.plan.expander.keep_indices else load
    empty = max(1 - hashed_load, 1 / slots)
    hashed = math.log(empty) / math.log1p(-1 / slots) / model.outputs
    kept = slots * (load - hashed_load) / empty
    basis = "at least" if hashed_load == 1 else "estimated"
    if hashed == 0:
        return TableLoad.of(model, load, kept, 0.0, basis, fitting=model.plan.bits)
    colliding = (hashed * chance_of_sharing(hashed + kept, model) + kept * hashed_load) / (hashed + kept)
    return TableLoad.of(model, load, hashed + kept, colliding, basis)


def crowding(model: Model) -> TableLoad | None:
    """The load, if the table is crowded. A glance at a small part settles that most tables are not."""
    if not model.is_linear or _load_of_last(min(_GLANCE, 1 << model.plan.bits), model) < CROWDED / 4:
        return None
    load = table_load(model)
    return load if load.crowded else None


def _load_of_last(count: int, model: Model) -> float:
    end = 1 << model.plan.bits
    if isinstance(model.learned, State):
        return SlotsInUse(model.learned.table[end - count : end]).count / count
    return int(np.diff(np.searchsorted(model.learned.slots, np.array([end - count, end], np.uint32)))[0]) / count
