"""A trained model."""

import functools
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hashlearn.arrays import F32, F64, I64, U32
from hashlearn.cache.batches import taken
from hashlearn.conforming import MALFORMED, conforms, require
from hashlearn.errors import InputError
from hashlearn.features.block import Block, row_of
from hashlearn.features.classes import canonical, sort_key
from hashlearn.features.expand import Expander
from hashlearn.features.kmers import DnaExpander
from hashlearn.features.targets import Names
from hashlearn.learn.losses import MAX_LOG_RATE
from hashlearn.learn.margins import compute_margins
from hashlearn.learn.perceptron import average
from hashlearn.learn.rules import CELL, WEIGHT
from hashlearn.learn.sequences import walkable, without_kmers
from hashlearn.learn.state import IMPORTANCE, OUTPUTS, ROWS, State
from hashlearn.model.checking import check_plan, check_snapshot
from hashlearn.model.file import VW_IDENTITY, is_from_vw, read_model, write_model
from hashlearn.model.looking import Looking, summary_for_notebook
from hashlearn.model.plan import Plan
from hashlearn.model.predicting import Predicting
from hashlearn.model.weights import Snapshot, snapshot_of
from hashlearn.native.jit import kernel
from hashlearn.read.rows import Rows
from hashlearn.settings import SOLVERS, Settings

LINKS: dict[str, Callable[[F64], F64]] = {
    "identity": lambda margins: margins,
    "logistic": lambda margins: 1 / (1 + np.exp(-np.maximum(margins, -700))),
    "glf1": lambda margins: np.tanh(margins / 2),
    "poisson": lambda margins: np.exp(np.minimum(margins, MAX_LOG_RATE)),
}


class Model(Predicting, Looking):
    """Scoring never changes a model, so any number of threads may score at once."""

    is_linear = True

    def __init__(
        self, plan: Plan, names: Names, learned: State | Snapshot, notes: Mapping[str, Any] | None = None
    ) -> None:
        self.plan = plan
        self.names = names  # by class number
        self._learned = learned
        self._averaged_at = -1.0
        self.notes = dict(notes or {})  # saved with it, and ignored by scoring
        self.curve: dict[str, list[list[float]]] = {}  # the loss as it learned
        self.kept_names: tuple[dict[str, Any], dict[str, Any]] | None = None  # JSON and arrays, under --save-names

    def __repr__(self) -> str:
        return f"<hashlearn {self.plan.task} model: {self.plan.loss} loss, {self.plan.bits} bits, {self.rows:,} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.plan, self.names, self.snapshot()), {"curve": self.curve, "kept_names": self.kept_names}

    def _repr_html_(self) -> str:
        return summary_for_notebook(self)

    @property
    def _looked_at(self) -> "Model":
        return self

    @property
    def learned(self) -> State | Snapshot:
        learned = self._learned
        if self.plan.is_averaged and isinstance(learned, State) and self._averaged_at != learned.sums[IMPORTANCE]:
            average(learned)
            self._averaged_at = learned.sums[IMPORTANCE]
        return learned

    @property
    def description(self) -> dict[str, Any]:
        """How it was learned, for a summary."""
        penalties = (name for name in ("l1", "l2", "l2_by_family") if getattr(self.plan, name))
        return {name: getattr(self.plan, name) for name in ("loss", "bits", "solver", "update", "rate", *penalties)}

    @property
    def rows(self) -> int:
        """How many rows it has learned from."""
        return int(self._learned.counts[ROWS])

    @property
    def outputs(self) -> int:
        return int(self._learned.counts[OUTPUTS])

    @property
    def learned_names(self) -> Names:
        """Without any class that was met but has no output yet."""
        return self.names[: self.outputs] if self.plan.task == "multiclass" else self.names

    @property
    def class_order(self) -> I64:
        """Class numbers in the order that users see: negative then positive, or sorted by name."""
        if self.plan.task != "multiclass":
            return np.arange(len(self.names))
        return np.array(sorted(range(self.outputs), key=lambda k: sort_key(str(self.names[k]))))

    @property
    def classes(self) -> list[str]:
        """The labels as the training data spelled them. For two classes, the positive one is last."""
        if None in self.names:  # it has only ever seen one of two classes
            seen = str(self.names[1 - self.names.index(None)])
            other = self.plan.labelling.positive if self.names[1] is None else None
            other = other or {"0": "1", "-1": "1", "1": "0"}.get(canonical(seen), f"not {seen}")
            return [other if name is None else name for name in self.names]
        return [str(self.names[k]) for k in self.class_order]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, whole or not at all."""
        plan, arrays = self.plan.to_json()
        description = {"plan": plan, "classes": self.learned_names, "notes": self.notes, "curve": self.curve}
        if self.kept_names is not None:
            description["names"], arrays = self.kept_names[0], arrays | self.kept_names[1]
        write_model(Path(path), description | {"arrays": arrays}, self.learned)

    def snapshot(self) -> Snapshot:
        return snapshot_of(self.learned) if isinstance(self.learned, State) else self.learned

    def for_predicting(self) -> "Model":
        """Only the weights that are not 0, without what further learning would need."""
        full = self.snapshot()
        used = np.flatnonzero(full.cells[:, WEIGHT])
        return Model(self.plan, self.names, full._replace(slots=full.slots[used], cells=full.cells[used, : WEIGHT + 1]))

    def with_loss(self, loss: str, quantile: float | None) -> "Model":
        """For a model that does not know its own."""
        if loss != self.plan.loss or quantile not in (None, self.plan.quantile):
            raise InputError(f"--loss is for models of VW, which do not record theirs; this one has {self.plan.loss}")
        return self

    def predict_one(self, row: Mapping[Any, Any] | str) -> Any:
        """Score one row: the positive class's probability, a dict of probabilities by class, or the value."""
        return self._one_row(row)

    @functools.cached_property
    def _one_row(self) -> Callable[[Any], Any]:
        from hashlearn.model.one_row import one_row_scorer

        return one_row_scorer(self)

    @functools.cached_property
    def table(self) -> F32:
        """A row for each slot, with the weight first."""
        if isinstance(self.learned, State):
            return self.learned.table
        return self.learned.weight_table((1 << self.plan.bits) + self.outputs - 1)

    def state(self) -> State:
        """The model in the form that can go on learning."""
        if isinstance(self._learned, Snapshot) and self._learned.cells.shape[1] < CELL:
            raise InputError("this model was exported for scoring only, and cannot go on learning")
        for stale in "table", "_one_row":
            self.__dict__.pop(stale, None)
        self.notes, self.kept_names = {}, None
        if isinstance(self._learned, Snapshot):
            self._learned = self._learned.restore(self.plan.fresh_state(self.outputs))
        return self._learned

    def margins(self, rows: Rows) -> F64:
        """A row of raw scores for each row, by class number."""
        expander = self.plan.expander
        if not (isinstance(expander, DnaExpander) and (chosen := walkable(rows, expander)).any()):
            return self._margins(rows, expander)
        margins, walked = np.empty((len(rows), 1)), taken(rows, np.flatnonzero(chosen))
        margins[chosen] = self._margins(without_kmers(walked, expander, self.table), expander.others)
        margins[~chosen] = self._margins(taken(rows, np.flatnonzero(~chosen)), expander)
        return margins

    def _margins(self, rows: Rows, expander: Expander) -> F64:
        margins, first = np.empty((len(rows), self.outputs)), 0
        for block in expander.blocks(rows):
            _score(self.table, self.learned.intercepts, block, margins[first:])
            first += len(block.targets)
        return margins

    def block_margins(self, block: Block) -> F64:
        """The same for rows that are already expanded."""
        margins = np.empty((len(block.targets), self.outputs))
        _score(self.table, self.learned.intercepts, block, margins)
        return margins

    def softmax_margins(self, margins: F64) -> F64:
        """The margins whose softmax gives the classes' probabilities."""
        return margins

    def deviations(self, rows: Rows) -> F64:
        """The standard deviation of each prediction."""
        raise InputError("--std needs a regression model that was trained with --kernel")

    def link(self, margins: F64) -> F64:
        """From raw scores to probabilities or values. Hinge and perceptron scores stay as they are."""
        if self.plan.gives_scores:
            return margins
        if self.plan.task == "multiclass":
            odds = np.exp(margins - margins.max(axis=1, keepdims=True))
            return np.asarray(odds / odds.sum(axis=1, keepdims=True))
        return LINKS.get(self.plan.loss, LINKS["identity"])(margins)

    @property
    def link_one(self) -> Callable[[float], float]:
        """`link` for one margin, without the microseconds that NumPy takes."""
        if self.plan.loss == "logistic":
            return lambda margin: 1 / (1 + math.exp(-margin if margin > -700 else 700))
        return (lambda margin: math.exp(min(margin, MAX_LOG_RATE))) if self.plan.loss == "poisson" else float

    def weights_of(self, hashes: U32) -> F64:
        """A row of weights for each base feature, with the sign of its slot undone."""
        slots, signs = self.plan.expander.place(hashes, np.ones(len(hashes), np.float32))
        return np.asarray(self.table[slots[:, None] + np.arange(self.outputs), WEIGHT] * signs[:, None], np.float64)


@kernel
def _score(table: F32, intercepts: F64, block: Block, margins: F64) -> None:
    for row in range(len(block.offsets)):
        slots, values, ahead = row_of(block, row)
        compute_margins(table, intercepts, slots, values, ahead, margins[row])
        margins[row, 0] += block.offsets[row]


def load(path: str | os.PathLike[str], *, loss: str | None = None, quantile: float | None = None) -> Model:
    """Open a model that the command or an estimator saved, or a binary model of Vowpal Wabbit 9.

    The latter does not record its `loss`, which predicting can do without but evaluating cannot.
    """
    Settings(loss=loss, quantile=quantile)  # checks them
    if is_from_vw(Path(path)):
        from hashlearn.model.vw_file import read_vw_model

        model: Model = read_vw_model(Path(path))
    else:
        model = _load_own(Path(path))
    return model if loss is None else model.with_loss(loss, quantile)


def _load_own(path: Path) -> Model:
    description, snapshot = read_model(path)
    try:
        model = _restored(description, snapshot)
        check_snapshot(snapshot, model.plan, model.names)
    except MALFORMED:
        raise InputError(f"{path}: the model file is malformed: its parts do not agree") from None
    if not (np.isfinite(snapshot.cells[:, WEIGHT]).all() and np.isfinite(snapshot.intercepts[:, WEIGHT]).all()):
        raise InputError(f"{path}: the model has weights that are not finite; it is damaged, or its training diverged")
    return model


def _restored(description: dict[str, Any], snapshot: Snapshot) -> Model:
    if description["hash"] == VW_IDENTITY:
        from hashlearn.model.vw_model import VwModel

        return VwModel.from_json(description, snapshot)
    plan = Plan.from_json(description["plan"], description["arrays"])
    check_plan(plan, description["classes"])
    if "kernel" in description:
        from hashlearn.model.kernel_model import restored

        return restored(plan, description, snapshot)
    require(plan.solver in SOLVERS, plan.update != "voted-perceptron")
    model = Model(plan, description["classes"], snapshot, description["notes"])
    require(conforms(model.notes.get("checkpoint", {"passes": 0})["passes"], int))
    for name, points in description.get("curve", {}).items():
        require(conforms(points, list[list[float]]))
        model.curve[name] = np.array(points, float).reshape(len(points), 3 if name == "rows" else 2).tolist()
    if "names" in description:
        kept = {name: array for name, array in description["arrays"].items() if name.startswith("names_")}
        model.kept_names = description["names"], dict(sorted(kept.items()))
    return model
