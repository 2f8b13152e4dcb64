"""Is the table big enough? n features that take K slots each leave a share exp(−nK/m) of m slots empty."""

import math
from dataclasses import dataclass

import numpy as np

from hashlearn.explain.labels import refuse_kernels
from hashlearn.features.kmers import DnaExpander
from hashlearn.learn.state import State
from hashlearn.model.model import Model
from hashlearn.model.weights import SlotsInUse
from hashlearn.settings import MAX_BITS

CROWDED = 0.25
# Slots for each one that a feature reaches. Among few features every collision matters, and room is cheap.
_AMPLE, _ENOUGH, _CHEAP_BITS, _FEWEST_BITS = 512, 16, 24, 18
_GLANCE = 1 << 16
_FULL = 1e-3  # with a smaller share empty, the rest tells nothing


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
        """`fitting` is a number of bits that is known to be enough, if any is."""
        roomy = max(_roomy_bits(distinct, model), _CHEAP_BITS * (basis == "at least"))
        advised = min(roomy, fitting or MAX_BITS, MAX_BITS)
        return TableLoad(model.plan.bits, load, round(distinct), colliding, advised, colliding > CROWDED, basis)

    def __str__(self) -> str:
        about = {"counted": "", "estimated": "about ", "at least": "at least "}[self.basis]
        bits = " or more" * (self.basis == "at least")
        verdict = f"--bits {self.advised_bits}{bits} is advised" if self.advised_bits > self.bits else "there is room"
        return (
            f"{self.load:.1%} full, with {about}{self.distinct_features:,} features; "
            f"{about}{self.colliding_share:.1%} of occurrences collide; {verdict}"
        )


def chance_of_sharing(distinct: float, model: Model) -> float:
    """That some other feature's slots overlap those of a given one."""
    return -math.expm1(-max(distinct - 1, 0) * _reach(model) / (1 << model.plan.bits))


def table_load(model: Model) -> TableLoad:
    """From the model alone."""
    refuse_kernels(model)
    slots, expander = 1 << model.plan.bits, model.plan.expander
    load = _load_of_last(slots, model)
    hashed_load = min(_hashed_load(model, load), load)
    empty = max(1 - hashed_load, 1 / slots)
    hashed = math.log(empty) / math.log1p(-1 / slots) if model.outputs == 1 else _features_of_classes(model, empty)
    kept, fitting = slots * (load - hashed_load) / empty, 0 if hashed else model.plan.bits
    if isinstance(expander, DnaExpander) and expander.keep_kmers:
        fitting = max((expander.indices - 1).bit_length(), _roomy_bits(hashed * expander.is_direct, model))
    colliding = (hashed * chance_of_sharing(hashed + kept, model) + kept * hashed_load) / max(hashed + kept, 1)
    basis = "at least" if 1 - hashed_load < _FULL else "estimated"
    return TableLoad.of(model, load, hashed + kept, colliding, basis, fitting)


def _hashed_load(model: Model, whole_load: float) -> float:
    """Indices and k-mers that fit the table keep their place, so only what was hashed reaches the top of it."""
    slots, expander = 1 << model.plan.bits, model.plan.expander
    if isinstance(expander, DnaExpander) and expander.is_direct:
        return _load_of_last(slots - expander.indices, model)
    if not expander.keep_indices:
        return whole_load
    load = _load_of_last(max(slots // 16, 1), model)
    if 0 < load < 1:  # hashing would leave so many of the very last slots empty once in a million times
        return load * (_load_of_last(min(math.ceil(-14 / math.log1p(-load)), slots), model) > 0)
    return load


def _features_of_classes(model: Model, empty: float) -> float:
    """Online rules leave out the classes that a row hardly concerns, so a feature may not use all of its slots."""
    size, outputs, learned = 1 << model.plan.bits, model.outputs, model.learned
    used = (
        np.concatenate([part.copy() for part in SlotsInUse(learned.table).slots()])
        if isinstance(learned, State)
        else learned.slots
    )
    if (stride := _stride(model)) > 1:
        return -math.log(max(1 - len(np.unique(used // stride)) * stride / size, stride / size)) * size / stride
    by_load = math.log(empty) / math.log1p(-1 / size) / outputs
    # Beyond one feature's width, a gap goes on until the next feature starts, whatever the last one left out.
    gaps = np.diff(used)
    beyond = gaps[gaps > 2 * outputs - 2].astype(np.int64) - (2 * outputs - 2)
    by_gaps = -size * math.log1p(-len(beyond) / (int(beyond.sum()) + 1))
    return by_gaps if len(beyond) >= 10 and by_gaps * (1 - 3 / math.sqrt(len(beyond))) > by_load else by_load


def _stride(model: Model) -> int:
    """Under VW's hashing, features start only at multiples of this."""
    return getattr(model.plan.expander.scheme, "stride", 1)


def _reach(model: Model) -> int:
    """How many places another feature can start at so as to overlap a given one."""
    return _stride(model) if _stride(model) > 1 else 2 * model.outputs - 1


def _roomy_bits(distinct: float, model: Model) -> int:
    ample, enough = (math.ceil(math.log2(1 + each * distinct * _reach(model))) for each in (_AMPLE, _ENOUGH))
    return max(min(ample, _CHEAP_BITS), enough, _FEWEST_BITS)


def crowding(model: Model) -> TableLoad | None:
    """The load, if the table is crowded. A glance at a small part settles that most tables are not."""
    if not model.is_linear or _load_of_last(min(_GLANCE, 1 << model.plan.bits), model) < CROWDED / 4:
        return None
    load = table_load(model)
    return load if load.crowded else None


def _load_of_last(count: int, model: Model) -> float:
    if count == 0:
        return 0.0
    end = 1 << model.plan.bits
    if isinstance(model.learned, State):
        return SlotsInUse(model.learned.table[end - count : end]).count / count
    return int(np.diff(np.searchsorted(model.learned.slots, np.array([end - count, end], np.uint32)))[0]) / count
