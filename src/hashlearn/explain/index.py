"""The inverted index: from slots back to names, with signs and counts."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hashlearn.arrays import F32, F64, I32, I64, U32
from hashlearn.errors import InputError
from hashlearn.explain.census import Entries, Focus
from hashlearn.explain.importance import Column, Sources
from hashlearn.explain.labels import labelled_outputs
from hashlearn.explain.load import TableLoad, chance_of_sharing, table_load
from hashlearn.learn.rules import WEIGHT
from hashlearn.model.model import Model
from hashlearn.native.jit import kernel, u64
from hashlearn.settings import check_number

MOST_SHARERS = 1000
_FOCUS_BITS = 24


@dataclass(frozen=True)
class Feature:
    name: str
    column: str  # or namespace, or cross
    label: str | None  # the class that a positive weight speaks for
    weight: float  # with the sign undone
    contrast: float  # the weight; for many classes, how far it lies above all the others' weights, or below
    effect: float  # how far contrast times value lies from its mean, on average over the rows
    count: int
    slot: int
    sign: int
    sharers: int  # how many other features have a weight in this slot
    shares: tuple[str, ...]  # the most frequent of them, MOST_SHARERS at most


@dataclass(frozen=True, eq=False, repr=False)
class Index:
    """The features of some rows. If they were too many to hold, answers are made exact by reading the rows again."""

    model: Model
    entries: Entries
    sources: Sources
    rows: int
    complete: bool
    notes: dict[str, Any] = field(default_factory=dict)  # about skipped rows
    reread: Callable[[Focus], "Index"] | None = None

    def __len__(self) -> int:
        return len(self.entries.keys)

    def __repr__(self) -> str:
        return f"<hashlearn index of {'' if self.complete else 'over '}{len(self):,} features in {self.rows:,} rows>"

    def top(self, count: int = 20, label: Any = None) -> list[Feature]:
        """The features of greatest effect: `count` for each of many classes, or for the one that is named."""
        return self._best(np.arange(len(self)), count, label)

    def find(self, name: str, count: int = 20, label: Any = None) -> list[Feature]:
        """Like `top`, among the features of this name, in which * stands for anything; or of this column."""
        if len(found := self._matching(name)) or self.complete or self.reread is None:
            return self._best(found, count, label)
        slots = np.concatenate([part.entries.slots[part._matching(name)] for part in self.parts()])
        near = self._near(slots.astype(np.int64))
        return near._best(near._matching(name), count, label)

    def slot(self, slot: int) -> list[Feature]:
        """Every feature that has a weight in this slot, the most frequent first."""
        check_number("slot", slot, 0, (1 << self.model.plan.bits) + self.model.outputs - 2, whole=True)
        near = self._near(np.array([slot]))
        return [near._feature(each, slot - int(near.entries.slots[each]), listed=0) for each in near._in_slot(slot)]

    @functools.cached_property
    def columns(self) -> list[Column]:
        """Each column, namespace and cross, the most important first."""
        return self.sources.ranked(self.rows, self.entries.sources)

    @functools.cached_property
    def load(self) -> TableLoad:
        """The table's load under these rows."""
        model, entries, size = self.model, self.entries, 1 << self.model.plan.bits
        if model.plan.encoder.dna or (model.plan.expander.keep_indices and not self.complete):
            return table_load(model)  # these names are not scattered over the table, so their number says little
        if not self.complete:
            distinct = max(entries.estimated_distinct, len(self))
            load = -math.expm1(-distinct * model.outputs / size)
            return TableLoad.of(model, load, distinct, chance_of_sharing(distinct, model), "estimated")
        slots, numbers = self._by_slot
        gaps = np.diff(slots, prepend=-model.outputs, append=size + model.outputs)
        sharing = numbers[(gaps[:-1] < model.outputs) | (gaps[1:] < model.outputs)]
        colliding = int(entries.counts[sharing].sum()) / max(int(entries.counts.sum()), 1)
        load = min(int(np.minimum(gaps[1:], model.outputs).sum()) / size, 1.0)
        fitting = model.plan.bits if model.plan.expander.keep_indices and colliding == 0 else 0
        return TableLoad.of(model, load, len(self), colliding, "counted", fitting)

    def parts(self, focus: Focus | None = None) -> Iterator["Index"]:
        """Complete indexes that between them hold each feature once."""
        if self.complete:
            yield self
            return
        if self.reread is None:
            raise InputError(f"only {len(self):,} of the features' names are at hand; give the data, as files")
        focus, ways = focus or Focus(), 2 << int(math.log2(1 + 1.5 * self.entries.estimated_distinct / len(self)))
        step = focus.key_mask + 1
        for bits in range(focus.key_bits, ways * step, step):
            narrower = focus._replace(key_mask=ways * step - 1, key_bits=bits)
            yield from self.reread(narrower).parts(narrower)

    def weights(self, numbers: Any, output: int) -> F64:
        weights = self.model.table[output:, WEIGHT][self.entries.slots[numbers]].astype(np.float64)
        return np.asarray(np.where(self.entries.negated[numbers], -weights, weights) + 0.0)

    def contrasts(self, numbers: Any, output: int) -> F64:
        """What all classes' weights have in common changes no prediction, so a feature counts where it stands out."""
        if self.model.outputs == 1:
            return self.weights(numbers, output)
        outputs, gaps = (part[numbers] for part in self._extremes)
        contrasts = np.where(outputs == output, gaps, 0).sum(axis=-1, dtype=np.float64)
        return np.asarray(np.where(self.entries.negated[numbers], -contrasts, contrasts) + 0.0)

    def effects(self, numbers: Any, output: int) -> F64:
        contrasts, outputs = self.contrasts(numbers, output), self.model.outputs
        effects: F64 = abs(contrasts) * self._spreads[numbers]
        if outputs <= 2:
            return effects
        # To speak against one of many classes settles little, unless the value's other sign speaks for it.
        sums = np.where(self.entries.negated[numbers], -1, 1) * self.entries.sums[numbers]
        is_against = (contrasts * sums < 0) & (abs(sums) > self.entries.distances[numbers])
        return np.asarray(np.where(is_against, effects / (outputs - 1), effects))

    @functools.cached_property
    def _extremes(self) -> tuple[I32, F32]:
        outputs, gaps = np.zeros((len(self), 2), np.int32), np.zeros((len(self), 2), np.float32)
        _find_extremes(self.model.table, self.entries.slots, self.model.outputs, outputs, gaps)
        return outputs, gaps

    @functools.cached_property
    def _spreads(self) -> F64:
        """The mean absolute deviation of each feature's value: exact if that is constant where present, else close."""
        counts, sums = self.entries.counts, self.entries.sums
        absent = np.maximum(self.rows - counts, 0)
        shift = abs(sums) * absent / (counts + absent)  # what the absent rows add; the others add at least as much
        return np.asarray((shift + np.hypot(shift, self.entries.distances)) / (counts + absent))

    def _best(self, among: I64, count: int, label: Any) -> list[Feature]:
        check_number("top", count, 1, math.inf, whole=True)
        chosen = []
        for output in labelled_outputs(self.model, label):
            effects = -self.effects(among, output)
            best = np.argpartition(effects, count)[:count] if count < len(among) else np.arange(len(among))
            chosen.append((output, among[best[np.lexsort((best, effects[best]))]]))
        near = self._near(np.concatenate([self.entries.slots[each].astype(np.int64) + k for k, each in chosen]))
        features = []
        for output, numbers in chosen:
            found = (near._same_as(self, number) for number in numbers.tolist())
            features += sorted((index._feature(each, output) for index, each in found), key=lambda each: -each.effect)
        return features

    def _same_as(self, other: "Index", number: int) -> tuple["Index", int]:
        """Where a feature of the `other` index is best described."""
        if other is not self:
            here = self._in_slot(int(other.entries.slots[number]))
            for found in here[self.entries.keys[here] == other.entries.keys[number]]:
                return self, int(found)
        return other, number

    def _near(self, slots: I64) -> "Index":
        """An index that has every feature with a weight in these slots, if one can be had."""
        if self.complete or self.reread is None:
            return self
        marked = np.zeros(1 << min(self.model.plan.bits, _FOCUS_BITS), np.bool_)
        for output in range(self.model.outputs):
            marked[(slots - output) % len(marked)] = True
        return self.reread(Focus(marked))

    @functools.cached_property
    def _by_slot(self) -> tuple[I64, I64]:
        """The slots, rising, and whose they are."""
        packed = self.entries.slots.astype(np.int64) << 32 | np.arange(len(self))
        packed.sort()
        return packed >> 32, packed & 0xFFFFFFFF

    def _in_slot(self, slot: int) -> I64:
        slots, numbers = self._by_slot
        found = numbers[slice(*np.searchsorted(slots, [slot - self.model.outputs + 1, slot + 1]))]
        return found[np.argsort(-self.entries.counts[found], kind="stable")]

    @functools.cached_property
    def _spellings(self) -> tuple[Sequence[str], dict[int, str | None]]:
        return list(self.sources.numbers), labelled_outputs(self.model)

    def _feature(self, number: int, output: int, listed: int = MOST_SHARERS) -> Feature:
        entries, (columns, labels) = self.entries, self._spellings
        slot = int(entries.slots[number]) + output
        first, end = np.searchsorted(self._by_slot[0], [slot - self.model.outputs + 1, slot + 1]).tolist()
        others = self._in_slot(slot)[: listed + 1].tolist() if listed and end - first > 1 else []
        return Feature(
            name=entries.names.at(number),
            column=columns[entries.sources[number]],
            label=labels[output],
            weight=float(self.weights(number, output)),
            contrast=float(self.contrasts(number, output)),
            effect=float(self.effects(number, output)),
            count=int(entries.counts[number]),
            slot=slot,
            sign=-1 if entries.negated[number] else 1,
            sharers=end - first - 1,
            shares=tuple(map(entries.names.at, [other for other in others if other != number][:listed])),
        )

    def _matching(self, name: str) -> I64:
        import pyarrow as pa
        from pyarrow import compute

        from hashlearn.read.arrow import values_of

        entries = self.entries
        names = pa.Array.from_buffers(
            pa.large_binary(), len(self), [None, *map(pa.py_buffer, (entries.edges, entries.text))]
        )
        literals = (
            "".join(f"\\x{byte:02x}" for byte in part.encode(errors="replace")) for part in re.split(r"\*+", name)
        )
        found = compute.indices_nonzero(compute.match_substring_regex(names, rf"(?s)\A{'.*'.join(literals)}\z"))
        in_column = np.flatnonzero(entries.sources == self.sources.numbers.get(name, -1))
        return np.union1d(values_of(found, np.int64), in_column)


@kernel
def _find_extremes(table: F32, slots: U32, count: int, outputs: I32, gaps: F32) -> None:
    """For each feature, the outputs with its highest and its lowest weight, and how far they are from the next."""
    for at in range(len(slots)):
        for end, side in enumerate((1.0, -1.0)):
            first = second = -math.inf
            for output in range(count):
                weight = side * table[u64(slots[at] + output), WEIGHT]
                outputs[at, end] = output if weight > first else outputs[at, end]
                first, second = max(first, weight), max(second, min(first, weight))
            gaps[at, end] = side * (first - second)
