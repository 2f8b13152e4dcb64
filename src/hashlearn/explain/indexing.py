"""One pass over data that builds the inverted index."""

import functools
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from hashlearn.errors import InputError
from hashlearn.explain.census import Census, Focus
from hashlearn.explain.dna_tracing import DnaTracer
from hashlearn.explain.importance import Sources, moments_of
from hashlearn.explain.index import Index
from hashlearn.explain.labels import refuse_kernels
from hashlearn.explain.tracing import Stretch, Tracer
from hashlearn.explain.vw_tracing import VwTracer
from hashlearn.features.expand import Expander
from hashlearn.features.kmers import DnaExpander
from hashlearn.features.vw_expander import VwExpander
from hashlearn.jobs.progress import Progress, Tally
from hashlearn.model.model import Model
from hashlearn.parallel import available_threads, ordered_map
from hashlearn.read.data import Data
from hashlearn.read.encoder import Encoder, Request
from hashlearn.read.rows import Rows
from hashlearn.read.stream import Stream


def _same(stretch: Stretch) -> Any:
    return stretch


def tracer_for(encoder: Encoder, expander: Expander) -> Tracer:
    if isinstance(expander, DnaExpander):
        return DnaTracer(encoder, expander)
    return VwTracer(encoder, expander) if isinstance(expander, VwExpander) else Tracer(encoder, expander)


def tracer_of(model: Model) -> Tracer:
    refuse_kernels(model)
    return tracer_for(model.plan.encoder, model.plan.expander)


def traceable_pieces(encoder: Encoder, data: Data, threads: int, work: Callable[[Rows], Any], **columns: Any) -> Any:
    request = Request(data.reading, groups=True, origins=True, **columns)
    return closing(Stream(data, encoder.needs(request), threads).map(encoder, request, work))


def build_index(
    model: Model,
    data: Data,
    threads: int | None = None,
    progress: Progress | None = None,
    focus: Focus | None = None,
    *,
    earlier: Index | None = None,
    watch: Callable[[Rows], None] = lambda _: None,
) -> Index:
    """The counts go on from those of an `earlier` index. `watch` sees each piece of the data, in order."""
    tracer, tally, table = tracer_of(model), Tally(), model.table
    threads, progress = threads or available_threads(), progress or Progress()
    census, sources = Census(focus or Focus()), Sources(model.outputs)
    if earlier is not None:
        census.restore(earlier.entries)
        census.complete = earlier.complete
        sources.add(tuple(earlier.sources.numbers), earlier.sources.moments)

    def measure(stretch: Stretch) -> Any:
        trace = tracer.trace(stretch)
        return stretch.part.rows, trace, moments_of(trace, table if focus is None else None, model.outputs)

    # A piece's crosses or k-mers are too many to hold at once, so they get a stage of their own.
    early, late = (_same, measure) if tracer.expander.is_costly else (measure, _same)

    def read(piece: Rows) -> tuple[Rows, list[Any]]:
        return piece, list(map(early, tracer.stretches(piece)))

    def in_turn(pieces: Iterator[tuple[Rows, list[Any]]]) -> Iterator[Any]:
        for piece, stretches in pieces:
            tally.add(piece)
            watch(piece)
            yield from stretches

    progress.stage("naming features" if focus is None else "looking closer", data.size)
    late_threads = threads if late is measure else 1
    with (
        traceable_pieces(tracer.encoder, data, threads, read) as pieces,
        closing(ordered_map(late, in_turn(pieces), late_threads, may_stall=data.may_stall)) as measured,
    ):
        for rows, trace, moments in measured:
            census.add(trace, sources.add(trace.source_names, moments))
            progress.advance(rows.size, len(rows))
    if tally.rows == 0:
        raise InputError(f"{data.name}: there are no rows; the file is empty")
    tally.unlabelled = 0
    can_reread = earlier is None and not data.may_stall
    reread = functools.partial(build_index, model, data, threads, progress) if can_reread else None
    count = tally.rows - tally.skipped + (0 if earlier is None else earlier.rows)
    return Index(model, census.finish(), sources, count, census.complete, tally.report(), reread)
