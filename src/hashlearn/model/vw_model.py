"""A model with Vowpal Wabbit's hashing: one that VW wrote, or that `hashlearn vw` did."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from hashlearn.arrays import F32, F64
from hashlearn.conforming import require
from hashlearn.errors import InputError
from hashlearn.features.targets import Names
from hashlearn.learn.rules import CELL, SQUARES, WEIGHT
from hashlearn.learn.state import OUTPUTS, State, fresh_state
from hashlearn.learn.vw_rule import CONTRACTION, GRAVITY, HIGH, LOW, settle
from hashlearn.model.file import VW_IDENTITY, write_model
from hashlearn.model.model import LINKS, Model
from hashlearn.model.vw_plan import VwPlan, check_flags, parts
from hashlearn.model.weights import Snapshot
from hashlearn.native.jit import kernel
from hashlearn.read.rows import Rows
from hashlearn.vw_flags import FLAGS, VW_LOSSES, Flags, set_flag


class VwModel(Model):
    plan: VwPlan

    def __init__(
        self, plan: VwPlan, learned: State | Snapshot, totals: F64, lengths: F64 | None, first_class: int | None = None
    ) -> None:
        """`totals` and `lengths` are as in VwRule. Without the latter, it holds weights and no accumulators."""
        super().__init__(plan, [], learned)
        self.totals, self.lengths = totals, lengths
        self.number_classes_from(first_class)

    @staticmethod
    def untrained(plan: VwPlan) -> "VwModel":
        nothing = np.zeros(0, np.uint32), np.zeros((0, CELL), np.float32)
        return VwModel(plan, snapshot_from(plan, *nothing), plan.fresh_totals(), None)

    @staticmethod
    def from_json(description: dict[str, Any], snapshot: Snapshot) -> "VwModel":
        flags, notes = description["plan"]["vw"], description["notes"]
        require(flags == _parsed_again(flags), notes["first_class"] in (None, 0, 1))
        check_flags({}, flags)
        plan, totals, lengths = VwPlan.of(flags), np.array(notes["totals"], np.float64).reshape(5), notes["lengths"]
        lengths = None if lengths is None else np.array(lengths, np.float64).reshape(plan.fresh_lengths().shape)
        return VwModel(plan, snapshot, totals, lengths, notes["first_class"])

    def __reduce__(self) -> tuple[Any, ...]:
        return VwModel, (self.plan, self.snapshot(), self.totals, self.lengths, self.first_class)

    @property
    def description(self) -> dict[str, Any]:
        return super().description | {"loss": self.plan.loss or "not recorded"}

    def number_classes_from(self, first: int | None) -> None:
        """None until a label has shown whether they start at 0 or at 1."""
        self.first_class, classes = first, self.plan.options.oaa or 0
        names: Names = [str(k + (first != 0)) for k in range(classes)]
        self.names = ["-1", "1"] if self.plan.task == "binary" else names

    def under(self, plan: VwPlan) -> "VwModel":
        """The same weights, with other flags."""
        totals = self.totals.copy()
        totals[[LOW, HIGH]] = plan.fresh_totals()[[LOW, HIGH]] if plan.fixed_range else totals[[LOW, HIGH]]
        return VwModel(plan, self.learned, totals, self.lengths, self.first_class)

    def with_loss(self, loss: str, quantile: float | None) -> Model:
        if self.plan.loss:
            return super().with_loss(loss, quantile)
        if loss not in VW_LOSSES:
            raise InputError(f"VW has no {loss} loss")
        return self.under(VwPlan.of(self.plan.flags | {"loss_function": loss, "quantile_tau": quantile or 0.5}))

    def as_it_stands(self) -> "VwModel":
        """A copy that further learning leaves alone."""
        lengths = None if self.lengths is None else self.lengths.copy()
        return VwModel(self.plan, self.snapshot(), self.totals.copy(), lengths, self.first_class)

    def for_predicting(self) -> "VwModel":
        """Only the weights that predict and are not 0."""
        snapshot, totals = self.snapshot(), self.totals.copy()
        cells = snapshot.cells[:, : WEIGHT + 1].copy()
        settle_penalties(totals, cells)
        used = cells[:, WEIGHT] != 0
        snapshot = snapshot._replace(slots=snapshot.slots[used], cells=cells[used])
        return VwModel(self.plan.for_predicting(), snapshot, totals, None, self.first_class)

    def save(self, path: str | os.PathLike[str]) -> None:
        plan, arrays = self.plan.to_json()
        lengths = None if self.lengths is None else self.lengths.tolist()
        notes = {"totals": self.totals.tolist(), "lengths": lengths, "first_class": self.first_class}
        description = {"hash": VW_IDENTITY, "plan": plan, "classes": self.names, "notes": notes, "arrays": arrays}
        write_model(Path(path), description, self.learned)

    def state(self) -> State:
        if isinstance(self._learned, Snapshot):
            plan, options = self.plan, self.plan.options
            cells = self._learned.cells
            cells = cells if cells.shape[1] == CELL else np.pad(cells, ((0, 0), (0, CELL - 1)))
            state = self._learned._replace(cells=cells).restore(fresh_state(1 << plan.bits, 0.0, self.outputs))
            if self.lengths is None:
                self.lengths = plan.fresh_lengths()
                self.totals[HIGH + 1 :] = plan.fresh_totals()[HIGH + 1 :]
                if options.initial_t and parts(options)[0] and not options.ftrl:
                    state.table[: 1 << plan.bits, SQUARES] = options.initial_t
            self._learned = state
        return super().state()

    @functools.cached_property
    def table(self) -> F32:
        is_settled = self.totals[CONTRACTION] == 1 and self.totals[GRAVITY] == 0
        if is_settled and isinstance(self.learned, State):
            return self.learned.table
        weights = self.snapshot() if is_settled else self.for_predicting().snapshot()
        return weights.weight_table((1 << self.plan.bits) + self.outputs - 1)

    def margins(self, rows: Rows) -> F64:
        """Clipped, as VW's are."""
        return self.clipped(super().margins(rows))

    def clipped(self, margins: F64) -> F64:
        return np.clip(margins, self.totals[LOW], self.totals[HIGH])

    def link(self, margins: F64) -> F64:
        if self.plan.gives_scores:
            return margins
        if self.plan.task == "multiclass":
            return probabilities(margins)
        link = self.plan.options.link
        if self.plan.task == "binary" or (self.plan.loss == "poisson" and link == "identity"):
            link = "logistic" if self.plan.task == "binary" else "poisson"
        return LINKS[link](margins)

    def softmax_margins(self, margins: F64) -> F64:
        return -np.logaddexp(0, -margins)


def _parsed_again(stored: Flags) -> Flags:
    """So that those from a file meet the limits of those that are typed."""
    flags: Flags = {}
    for name, value in stored.items():
        for each in value if FLAGS[name].repeats else [value]:
            letters = "".join(f"\\x{ord(letter):02x}" for letter in each) if isinstance(each, str) else str(each)
            set_flag(flags, name, letters if FLAGS[name].read else None)
    return flags


def probabilities(margins: F64) -> F64:
    """Of classes that were each learned against all the others."""
    shares = LINKS["logistic"](margins)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def snapshot_from(plan: VwPlan, slots: Any, cells: F32) -> Snapshot:
    counts = np.zeros(4, np.int64)
    counts[OUTPUTS] = plan.options.oaa or 1
    return Snapshot(slots, cells, np.zeros((counts[OUTPUTS], CELL)), counts, np.zeros(4))


@kernel
def settle_penalties(totals: F64, cells: F32) -> None:
    settle(totals, cells)
