"""The index as a model's file keeps it, under --save-names."""

import numpy as np

from hashlearn.conforming import MALFORMED, conforms
from hashlearn.errors import InputError
from hashlearn.explain.census import MOST_NAMES, REGISTERS, Entries
from hashlearn.explain.importance import Sources
from hashlearn.explain.index import Index
from hashlearn.explain.indexing import build_index
from hashlearn.explain.labels import refuse_kernels
from hashlearn.jobs.job import Interrupted, Job, Trained
from hashlearn.jobs.progress import Progress
from hashlearn.model.model import Model
from hashlearn.read.data import Data

_TYPES = ("u8", "i8", "f8", "f8", "u4", "u1", "i4", "i8", "u1", "u1")  # of the Entries


def index_of(model: Model, data: Data | None, threads: int | None = None, progress: Progress | None = None) -> Index:
    refuse_kernels(model)
    index = kept_index(model) if data is None else build_index(model, data, threads, progress)
    if index is None:
        raise InputError("the model holds no names; give the data too, or train with --save-names")
    return index


def train_keeping_names(job: Job) -> Trained:
    """The names go into the model, to be saved with it. Those that a resumed model had are kept."""
    from hashlearn.workers.training import train

    if job.settings.kernel is not None or (job.resume is not None and not job.resume.is_linear):
        raise InputError("--save-names does not work with --kernel, whose weights are on rows and not on features")
    if job.data.may_stall or job.saving:
        raise InputError("--save-names reads the data a second time, so it does not work with a pipe or --save-every")
    earlier = None if job.resume is None else kept_index(job.resume)
    try:
        trained = train(job)
    except InputError:
        if earlier is not None:  # the model is as it was
            _keep(earlier)
        raise
    try:
        index = build_index(trained.model, job.data, job.threads, job.progress, earlier=earlier)
    except KeyboardInterrupt:
        raise Interrupted(trained.model) from None
    _keep(index)
    return trained._replace(report=trained.report | {"names_saved": len(index)})


def _keep(index: Index) -> None:
    parts = {
        **index.entries._asdict(),
        "negated": index.entries.negated.view(np.uint8),
        "moments": index.sources.moments,
    }
    arrays = {f"names_{name}": part for name, part in sorted(parts.items())}
    facts = {"rows": index.rows, "complete": index.complete, "columns": list(index.sources.numbers)}
    index.model.kept_names = facts, arrays


def kept_index(model: Model) -> Index | None:
    if model.kept_names is None:
        return None
    facts, arrays = model.kept_names
    try:
        entries = Entries._make(arrays[f"names_{name}"] for name in Entries._fields)
        sources = Sources(model.outputs)
        sources.add(tuple(facts["columns"]), arrays["names_moments"])
        if conforms(facts["rows"], int) and _is_sound(entries, len(sources.numbers), model):
            entries = entries._replace(negated=entries.negated != 0)
            return Index(model, entries, sources, int(facts["rows"]), bool(facts["complete"]))
    except MALFORMED:
        pass
    raise InputError("the model file is malformed: the parts of its names do not agree")


def _is_sound(entries: Entries, sources: int, model: Model) -> bool:
    """Kernels and Arrow check no bounds."""
    count, edges = len(entries.keys), entries.edges
    return (
        [part.shape for part in entries[:8]] == [(count,)] * 7 + [(count + 1,)]
        and [part.dtype for part in entries] == list(_TYPES)
        and entries.registers.shape == (REGISTERS,)
        and count <= MOST_NAMES
        and bool((np.diff(edges, prepend=0, append=len(entries.text)) >= 0).all())
        and bool(((entries.slots >> model.plan.bits == 0) & (entries.sources >= 0) & (entries.sources < sources)).all())
    )
