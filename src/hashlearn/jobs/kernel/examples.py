"""The training data of a kernel model: read once into the cache, and then handed out in batches of points."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hashlearn.arrays import I64, Mask
from hashlearn.cache.batches import BATCH_WORK, joined, only_usable, taken
from hashlearn.cache.rows import RowCache
from hashlearn.features.targets import Names, Targets
from hashlearn.jobs import caching
from hashlearn.jobs.job import Job
from hashlearn.jobs.planning import hybrid_request, no_labels
from hashlearn.jobs.progress import Tally, merged_notes
from hashlearn.kernels.points import stacked
from hashlearn.kernels.support import Batch
from hashlearn.model.kernel_space import Space, refuse_offsets
from hashlearn.model.plan import Plan
from hashlearn.parallel import ordered_map
from hashlearn.read.encoder import Encoder
from hashlearn.read.rows import Rows
from hashlearn.read.stream import Stream

_WINDOW = (1 << 25) // BATCH_WORK  # batches of the cache that are in memory at once, and are shuffled together


def read_all(cache: RowCache, stream: Stream, encoder: Encoder, job: Job) -> I64:
    """Returns the places in the data of the rows that the cache left out."""
    request = replace(hybrid_request(encoder, job), groups=encoder.kind == "table", strict=job.resume is None)
    gaps, seen = [], 0

    def note(rows: Rows) -> None:
        nonlocal seen
        refuse_offsets(rows)
        gaps.append(seen + np.flatnonzero(~rows.usable))
        seen += len(rows)

    caching.read_into(cache, stream, encoder, request, job.progress, watch=note)
    if cache.rows == 0:
        raise no_labels(job.data.name, encoder)
    return np.concatenate(gaps)


class CachedExamples:
    """Rows are numbered among those that are learned from. `names` gains any classes that it lacked."""

    def __init__(self, cache: RowCache, gaps: I64, plan: Plan, names: Names, job: Job) -> None:
        self._cache, self._threads = cache, job.threads
        self._targets = Targets(plan.labelling, names, learning=True, skip_bad_rows=job.skip_bad_rows)
        tally, self._firsts, later_gaps = Tally(), [0], []
        self.weight = 0.0
        for number in range(len(cache)):  # a class weight of zero or a bad label leaves out some more
            rows = self._targets.apply(cache[number])
            later_gaps.append(tally.rows + np.flatnonzero(~rows.usable))
            tally.add(rows)
            self._firsts.append(self._firsts[-1] + int(rows.usable.sum()))
            self.weight += float(rows.weights[rows.usable].sum())
        if job.resume is None:
            self._targets.check_class_weights()
        self.notes = merged_notes([cache.notes, tally.report()])
        self.rows, self.offered = self._firsts[-1], cache.rows + len(gaps)
        if self.rows == 0:
            raise no_labels(job.data.name, plan.encoder)
        self._gaps = np.concatenate(later_gaps), gaps
        self.look_through(plan)

    def look_through(self, plan: Plan) -> None:
        """From now on, points are made as this Plan says."""
        self._space = Space(plan)
        self._whole = self._window(range(len(self._cache))) if len(self._cache) <= _WINDOW else None

    def places(self, numbers: I64) -> I64:
        """How many rows came before each of these in the data."""
        for gaps in self._gaps:
            numbers = numbers + np.searchsorted(gaps - np.arange(len(gaps)), numbers, "right")
        return numbers

    def batches(
        self, size: int, random: np.random.Generator | None = None, chosen: Mask | None = None
    ) -> Iterator[Batch]:
        parts = np.arange(len(self._cache)) if random is None else random.permutation(len(self._cache))
        for numbers in np.array_split(parts, -(-len(parts) // _WINDOW)):
            window = self._whole or self._window(numbers.tolist())
            order = np.arange(len(window.numbers)) if chosen is None else np.flatnonzero(chosen[window.numbers])
            order = order if random is None else random.permutation(order)
            for some in np.array_split(order, -(-len(order) // size)) if len(order) else ():
                yield window.only(some)

    def sample(self, size: int, random: np.random.Generator) -> Batch:
        """In random order. It takes from every window, because the data may be sorted."""
        chosen = np.zeros(self.rows, np.bool_)
        chosen[random.choice(self.rows, min(size, self.rows), replace=False)] = True
        drawn = _joined(list(self.batches(size, chosen=chosen)))
        return drawn.only(random.permutation(len(drawn.targets)))

    def as_rows(self, numbers: I64) -> Rows:
        """These examples, in rising order."""
        numbers = np.sort(numbers)
        parts = np.searchsorted(self._firsts, numbers, "right") - 1
        return joined([taken(self._rows(at), numbers[parts == at] - self._firsts[at]) for at in np.unique(parts)])

    def _rows(self, number: int) -> Rows:
        return only_usable(self._targets.apply(self._cache[number]))

    def _window(self, numbers: range | list[int]) -> Batch:
        return _joined(list(ordered_map(self._part, numbers, min(self._threads, len(numbers)))))

    def _part(self, number: int) -> Batch:
        rows = self._rows(number)
        return Batch(self._space.points(rows), rows.labels, rows.weights, np.arange(*self._firsts[number : number + 2]))


def _joined(batches: list[Batch]) -> Batch:
    return Batch._make(map(stacked, zip(*batches, strict=True)))
