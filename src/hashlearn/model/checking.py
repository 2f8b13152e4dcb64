"""What a model file must meet besides its checksum. Each check raises one of the MALFORMED errors."""

from dataclasses import replace

import numpy as np

from hashlearn.conforming import conforms, require
from hashlearn.features.idf import IDF_KEYS, Idf
from hashlearn.features.targets import Names
from hashlearn.learn.rules import CELL, WEIGHT
from hashlearn.learn.state import OUTPUTS
from hashlearn.model.plan import Plan
from hashlearn.model.weights import Snapshot
from hashlearn.read.dates import ORDERS
from hashlearn.read.dna import MAX_LETTERS
from hashlearn.read.encoder import INPUT_NAMES, KINDS, Encoder, Field
from hashlearn.settings import LOSSES_BY_TASK, MAX_CLASSES, MAX_COLUMNS, PERCEPTRONS, Columns, Settings, parse_crosses

_PLACE_OF_ROLE = {**dict.fromkeys(KINDS, 0), "text": 1, "list": 1, "letters": 1, "dna": 2}  # among the fields


def check_plan(plan: Plan, names: Names) -> None:
    """That training could have given these."""
    require(conforms(replace(plan, idf=None), Plan), conforms(names, Names))
    encoder, labelling, is_perceptron = plan.encoder, plan.labelling, plan.update in PERCEPTRONS
    Settings(  # the limits on what users ask for
        Columns(ngrams=encoder.ngrams, char_ngrams=encoder.char_ngrams),
        task=plan.task,
        class_weight=labelling.class_weight,
        bits=plan.bits,
        update=plan.update,
        seed=plan.seed,
    )
    Settings(loss="quantile", quantile=plan.quantile, downsample=labelling.downsample * labelling.downsampled)
    parse_crosses(plan.crosses)
    _check_encoder(encoder)
    require(
        plan.loss in (("perceptron",) if is_perceptron else LOSSES_BY_TASK[plan.task]),
        min(plan.rate, plan.damping, plan.l1, plan.l2) >= 0,
        max(plan.rate, plan.l1, plan.l2) < 1e70,
        plan.solver == "kernel" or all(field.role != "letters" for field in encoder.fields),
        len(plan.column_scales) in (0, len(encoder.fields) + 1),
        plan.idf is None or (encoder.fields and _is_sound(plan.idf)),
        {"regression": not names, "binary": len(names) == 2 > names.count(None)}.get(plan.task, None not in names),
    )


def _check_encoder(encoder: Encoder) -> None:
    places = [_PLACE_OF_ROLE[field.role] for field in encoder.fields]
    require(encoder.kind in INPUT_NAMES, encoder.kind == "table" or not places, places == sorted(places))
    require(0 <= encoder.numbered <= MAX_COLUMNS)
    require(encoder.hashing is None, len(set(encoder.names)) == len(places), *map(_is_usable, encoder.fields))


def _is_usable(field: Field) -> bool:
    has_letters = field.role != "dna" or (0 < field.length <= MAX_LETTERS and 0 <= field.middle <= field.length)
    is_in_range = min(field.scale, field.width) > 1e-300 and 1 <= field.limit <= 1e38 and 0 <= field.exact_weight <= 1
    return has_letters and field.order in ORDERS and is_in_range


def _is_sound(idf: Idf) -> bool:
    layout = [(part.dtype, part.shape) for part in (idf.keys, idf.steps)]
    expected = [(np.dtype(kind), (idf.keys.size,)) for kind in (np.uint32, np.uint8)]
    return layout == expected and int(idf.keys.max(initial=0)) < IDF_KEYS


def check_snapshot(snapshot: Snapshot, plan: Plan, names: Names) -> None:
    outputs, size = plan.outputs(len(names)), snapshot.slots.size
    width = WEIGHT + 1 if snapshot.cells.shape[-1] == WEIGHT + 1 else CELL  # the first is for scoring only
    require(
        [part.shape for part in snapshot] == [(size,), (size, width), (outputs, CELL), (4,), (4,)],
        [part.dtype for part in snapshot] == [np.uint32, np.float32, np.float64, np.int64, np.float64],
    )
    require(
        0 < snapshot.counts[OUTPUTS] == outputs <= MAX_CLASSES,
        snapshot.counts.min() >= 0,
        np.isfinite(snapshot.sums).all(),
        np.abs(snapshot.intercepts[:, WEIGHT]).max() < 1e100,
        int(snapshot.slots.max(initial=0)) < (1 << plan.bits) + outputs - 1,
    )
