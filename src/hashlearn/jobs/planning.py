"""From the user's settings and the first rows of the data to a Plan."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import fields, replace
from typing import cast

import numpy as np

from hashlearn.cache.batches import only_usable
from hashlearn.errors import InputError
from hashlearn.features.block import Block
from hashlearn.features.classes import Census, asks_for_classes, infer_task
from hashlearn.features.crosses import check_names
from hashlearn.features.kmers import DnaExpander, check_dna, indices_for
from hashlearn.features.targets import Names, Targets, drop_negatives, plan_labels
from hashlearn.jobs.job import Job
from hashlearn.learn import tuning
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.state import LOSS
from hashlearn.model.model import Model
from hashlearn.model.plan import Plan
from hashlearn.read.encoder import INPUT_NAMES, Encoder, Request
from hashlearn.read.memory import InMemory
from hashlearn.read.roles import ENOUGH_ROWS, Sample, make_encoder
from hashlearn.read.rows import Rows
from hashlearn.read.stream import SAMPLE_CELLS, SAMPLE_ROWS, Stream
from hashlearn.read.table import Needs, Table
from hashlearn.settings import LOSSES_BY_TASK, PERCEPTRONS, Columns, Reading, Settings, option

DEFAULT_BITS = 24
FALLBACK_RATES = {"normalized": 0.5, "adagrad": 0.1, "ftrl": 0.1, "sgd": 0.01} | dict.fromkeys(PERCEPTRONS, 1.0)

_TRIAL_ROWS = 10_000  # fewer mislead
_TRIAL_FEATURES = 1_000_000


def first_needs(settings: Settings) -> Needs:
    columns = settings.columns
    names = (
        columns.label,
        columns.weight,
        columns.offset,
        columns.id,
        *columns.text,
        *columns.categorical,
        *columns.dna,
    )
    return Needs(tuple(name for name in names if name is not None), groups=bool(settings.crosses))


def training_request(encoder: Encoder, reading: Reading, groups: bool, *, strict: bool = False) -> Request:
    return Request(reading, encoder.label, encoder.weight, encoder.offset, groups=groups, strict=strict)


def hybrid_request(encoder: Encoder, job: Job) -> Request:
    groups = bool(job.settings.crosses) or any(field.role == "text" for field in encoder.fields)
    return training_request(encoder, job.data.reading, groups, strict=True)


def sample_data(
    stream: Stream, settings: Settings, rows: int | None = None, encoder: Encoder | None = None
) -> tuple[Encoder, list[Rows]]:
    """The encoder, unless it is given, and the sample. It ends at the same row however the data was cut into pieces."""
    limit, is_own = rows or SAMPLE_ROWS, encoder is None
    kind, head = stream.head(limit)
    if kind == "table":
        tables = cast(list[Table], head)
        limit = min(limit, SAMPLE_CELLS // max(1, *(len(table.names) for table in tables)))
        if encoder is None:
            sample = Sample(tables, limit, not stream.is_all_in_head, stream.threads)
            encoder = make_encoder(sample, settings.columns, stream.data.reading)
        check_names(settings.crosses, encoder.names)
        check_dna(settings.crosses, encoder)
    else:
        for field in fields(Columns):
            if getattr(settings.columns, field.name):
                raise InputError(f"{option(field.name)} is for tables, and {stream.data.name} is {INPUT_NAMES[kind]}")
        encoder = encoder or Encoder(kind, width=stream.data.X.shape[1] if isinstance(stream.data, InMemory) else 0)
    request = training_request(encoder, stream.data.reading, bool(settings.crosses), strict=is_own)
    with closing(stream.encoded_head(encoder, request)) as encoded:
        return encoder, list(_first_rows(encoded, limit))


def _first_rows(parts: Iterable[tuple[Rows, np.ndarray]], count: int) -> Iterator[Rows]:
    features = SAMPLE_CELLS - SAMPLE_ROWS
    for rows, counts in parts:
        enough, too_wide = int(np.searchsorted(counts.cumsum(), count)) + 1, int(np.searchsorted(rows.starts, features))
        yield rows.cut(0, min(enough, too_wide, len(rows)))
        count, features = count - int(counts.sum()), features - len(rows.hashes)
        if count <= 0 or features <= 0:
            return


def take_census(sample: Iterable[Rows], settings: Settings) -> Census:
    census = Census(wanted=asks_for_classes(settings))
    census.overflowed = settings.task == "regression" or settings.loss in LOSSES_BY_TASK["regression"]
    census.announce(settings.classes or ())
    for rows in sample:
        census.add(rows)
    return census


def no_labels(source: str, encoder: Encoder, among: str = "") -> InputError:
    if encoder.kind == "table" and encoder.label is None:
        return InputError(f"{source}: name the column to learn with --label, or in Python as y")
    return InputError(f"{source}: no row{among} has a usable label and a weight above zero")


def draft_plan(encoder: Encoder, census: Census, job: Job) -> tuple[Plan, Names]:
    """A Plan with fixed defaults for what `tune` can choose better."""
    settings = job.settings
    task = infer_task(census, settings)
    loss = settings.loss or LOSSES_BY_TASK[task][0]
    if loss not in LOSSES_BY_TASK[task]:
        raise InputError(f"--loss {loss} does not fit a {task} task, which takes {' or '.join(LOSSES_BY_TASK[task])}")
    if settings.update in PERCEPTRONS:
        loss = "perceptron"
    if loss != "logistic" and (settings.downsample or settings.downsampled):
        raise InputError("--downsample and --downsampled correct probabilities, so they need --loss logistic")
    if task == "multiclass" and encoder.offset is not None:
        raise InputError("--offset is one number a row, so it does not apply to a multiclass task")
    penalised = bool(settings.l1 or (settings.l2 and job.solver == "online"))
    update = settings.update or ("ftrl" if penalised else "adagrad" if encoder.dna else "normalized")
    if penalised and update != "ftrl" and job.solver == "online":
        raise InputError(f"--update {update} takes no penalty: online, --l1 and --l2 need --update ftrl")
    labelling, names = plan_labels(task, census, settings)
    plan = Plan(
        encoder,
        labelling,
        bits=int(settings.bits or _default_bits(encoder, len(names) if task == "multiclass" else 1)),
        crosses=settings.crosses,
        loss=loss,
        quantile=float(settings.quantile or 0.5),
        update=update,
        rate=float(settings.rate or FALLBACK_RATES[update]),
        l1=float(settings.l1 or 0),
        l2=float(settings.l2 or 0),
        l2_by_size=job.solver != "online" and settings.chooses_l2 and encoder.kind != "table",
        seed=int(settings.seed or 0),
        solver=job.solver,
    )
    is_left_to_us = update == "adagrad" and settings.update is None
    if isinstance(plan.expander, DnaExpander) and is_left_to_us and (task, loss) == ("binary", "logistic"):
        plan = replace(plan, screened=plan.expander.hashed_kmers)
    return plan, names


def _default_bits(encoder: Encoder, outputs: int) -> int:
    kmers = sum(indices_for(column.length) for column in encoder.dna)
    slots = max(1 << DEFAULT_BITS, outputs << DEFAULT_BITS - 4, outputs * kmers)
    return min((slots - 1).bit_length(), 28)


def look_ahead(stream: Stream, job: Job) -> tuple[Plan, Names, list[Rows]]:
    """An untuned Plan and the classes so far, from the sample; and the sample."""
    # An endless stream may be a slow one, and its first save should not have to wait for a full sample.
    limit = min(job.saving.every, SAMPLE_ROWS) if job.saving and job.data.may_stall else None
    encoder, sample = sample_data(stream, job.settings, limit)
    census = take_census(sample, job.settings)
    if census.rows == 0:
        raise no_labels(
            job.data.name, encoder, "" if stream.is_all_in_head else f" of the first {sum(map(len, sample)):,}"
        )
    try:
        check_names(job.settings.crosses, list({name for rows in sample for name in rows.group_names}))
    except InputError as error:
        if not stream.is_all_in_head:  # a namespace may first appear on the last line
            job.progress.tell(f"So far: {error}. If that is still so at the end, no model will be written.")
    return *draft_plan(encoder, census, job), sample


def untrained_model(stream: Stream, job: Job) -> Model:
    plan, names, sample = look_ahead(stream, job)
    plan = tuned_on(sample, plan, names, job)
    return Model(plan, names, plan.fresh_state(len(names)))


def tuned_on(sample: Sequence[Rows], plan: Plan, names: Names, job: Job) -> Plan:
    """`tune`, from rows that still have their labels as they were read."""
    targets = Targets(plan.labelling, list(names), learning=True, skip_bad_rows=job.skip_bad_rows)
    counts = itertools.accumulate((int(rows.usable.sum()) for rows in sample), initial=0)
    keep = plan.labelling.downsample
    sample = [
        drop_negatives(targets.apply(rows), keep, plan.seed, at) for rows, at in zip(sample, counts, strict=False)
    ]
    return tune(plan, len(names), sample, job)


def tune(plan: Plan, classes: int, sample: Sequence[Rows], job: Job) -> Plan:
    """Choose the starting intercept, the damping and the rate. A given rate leaves nothing to the sample."""
    y, weights, offsets = (
        np.concatenate([getattr(rows, part)[rows.usable] for rows in sample])
        for part in ("labels", "weights", "offsets")
    )
    if job.settings.rate is not None or plan.loss == "perceptron" or len(y) < ENOUGH_ROWS or y.min() == y.max():
        return plan
    loss, outputs = plan.make_loss(), plan.outputs(classes)
    start, _, squared_slope, units = tuning.baseline(loss, outputs, y, weights, offsets)
    plan = replace(plan, start=start, damping=tuning.DAMPING_ROWS * squared_slope * float(weights.mean()))
    trial, blocks = _trial(plan, sample, outputs)

    def progressive_loss(rate: float) -> float:
        learner = OnlineLearner(loss, replace(trial, rate=rate).make_rule(), start, trial.fresh_state(classes))
        for block in blocks:
            learner.learn(block)
        return float(learner.state.sums[LOSS])

    first, least = tuning.first_rate(plan.update, blocks, units, squared_slope, float(weights.mean()))
    first *= 4 if plan.screened else 1  # of so many k-mers, nearly all are rare
    # A short trial without the hashed k-mers favours rates that a long run pays for.
    most = first if plan.screened and len(y) >= _TRIAL_ROWS else math.inf
    if len(y) < _TRIAL_ROWS:  # few rows show little signal, and later ones may have more
        least = max(least, first / 2) if plan.update != "sgd" else least
    worth_threads = job.threads if sum(len(block.slots) for block in blocks) * outputs > 100_000 else 1
    return replace(
        plan,
        rate=tuning.downhill(
            lambda rate: progressive_loss(rate) if rate <= most else math.inf, first, least, worth_threads
        ),
    )


def _trial(plan: Plan, sample: Sequence[Rows], outputs: int) -> tuple[Plan, list[Block]]:
    """As much of the sample as trying rates needs, in a table just large enough for it."""
    parts = [part for rows in sample for part in plan.expander.for_trials.split(rows)]
    usable = np.concatenate([part.rows.usable for part in parts])
    work = (np.concatenate([np.diff(part.starts) for part in parts]) * usable).cumsum() * outputs
    most = (6 if plan.screened else 30) * _TRIAL_FEATURES  # or trying would take as long as learning
    enough = (usable.cumsum() >= _TRIAL_ROWS) & (work >= _TRIAL_FEATURES) | (work >= most)
    count = int(enough.argmax()) + 1 if enough.any() else len(enough)
    bits = min(plan.bits, int(np.clip(math.log2(1 + 2 * work[count - 1]), 12, 21)))
    trial = replace(plan, bits=bits, screened=plan.screened and 0)
    firsts = itertools.accumulate(map(len, sample), initial=0)
    kept = [
        rows.cut(0, min(count - first, len(rows))) for rows, first in zip(sample, firsts, strict=False) if first < count
    ]
    return trial, [block for rows in kept for block in trial.expander.for_trials.blocks(only_usable(rows))]
