"""For `--invert_hash`: the name of the first feature that came to each slot, as VW spells it."""

import functools
from dataclasses import replace

import numpy as np

from hashlearn.arrays import U32, Mask, mapped_zeros
from hashlearn.explain.strings import interleaved, joined, only_where, picked, strings_of
from hashlearn.explain.vw_tracing import VwTracer
from hashlearn.model.vw_plan import VwPlan
from hashlearn.read.rows import Rows, Strings
from hashlearn.read.sparse_text import COLON, Spans


class SlotNames:
    def __init__(self, plan: VwPlan) -> None:
        self._tracer, self._stride = VwTracer(plan.encoder, plan.expander, times="*"), plan.expander.scheme.stride
        self._seen: Mask = mapped_zeros(1 << plan.bits, np.bool_)
        self._slots, self._names = [np.array([1 << plan.bits], np.uint32)], [strings_of([""])]  # past every slot

    def add(self, rows: Rows) -> None:
        for trace in map(self._tracer.trace, self._tracer.stretches(replace(rows, origins=_with_carets(rows.origins)))):
            new = np.flatnonzero(~self._seen[trace.block.slots])
            if len(at := np.sort(new[np.unique(trace.block.slots[new], return_index=True)[1]])):
                self._seen[trace.block.slots[at]] = True
                self._slots.append(trace.block.slots[at])
                names = trace.names(at)
                self._names.append(names._replace(text=names.text.copy()))

    def of(self, slots: U32) -> Strings:
        """Empty for a slot that no feature came to."""
        named, names = self._sorted
        firsts, classes = slots - slots % self._stride, (slots % self._stride).astype(np.int64)
        found = np.searchsorted(named, firsts)
        endings = strings_of(f"[{k}]" if k else "" for k in range(self._stride))
        return only_where(joined(picked(names, found), picked(endings, classes)), named[found] == firsts)

    @functools.cached_property
    def _sorted(self) -> tuple[U32, Strings]:
        slots = np.sort(np.concatenate(self._slots))
        return slots, interleaved(self._names, [np.searchsorted(slots, each) for each in self._slots])


def _with_carets(spans: Spans) -> Spans:
    """`name:string` is spelled `name^string`."""
    text = spans.text.copy()
    colons = np.append(np.flatnonzero(text == COLON), len(text))
    firsts = colons[np.searchsorted(colons, np.minimum(spans.bounds[:, 0], len(text)))]
    text[firsts[firsts < spans.bounds[:, 1]]] = ord("^")
    return spans._replace(text=text)
