"""Everything that is settled before learning starts. Resuming, and every later `partial_fit`, keep to it."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hashlearn.arrays import Mask
from hashlearn.features.columns import scaled_by_column
from hashlearn.features.crosses import Cross
from hashlearn.features.expand import Expander
from hashlearn.features.idf import Idf
from hashlearn.features.kmers import with_dna
from hashlearn.features.targets import Labelling
from hashlearn.learn.losses import Loss, make_loss
from hashlearn.learn.perceptron import Perceptron
from hashlearn.learn.rules import Rule, make_rule
from hashlearn.learn.screening import Screened
from hashlearn.learn.state import State, fresh_state
from hashlearn.read.encoder import Encoder, Field


@dataclass(frozen=True)
class Plan:
    encoder: Encoder
    labelling: Labelling
    bits: int
    crosses: tuple[Cross, ...]
    loss: str
    quantile: float
    update: str
    rate: float
    damping: float = 0.0
    start: float = 0.0  # the intercept before any learning
    l1: float = 0.0
    l2: float = 0.0
    l2_by_family: Mapping[str, float] = dataclasses.field(default_factory=dict)  # where it was chosen for each
    l2_by_size: bool = False  # it acts on each weight times its feature's typical size
    screened: int | None = None  # if easy rows are mostly passed over: how many features do not help to tell them
    seed: int = 0
    solver: str = "online"
    idf: Idf | None = None
    column_scales: tuple[float, ...] = ()  # a kernel model's, in place of idf

    @property
    def task(self) -> str:
        return self.labelling.task

    @property
    def is_averaged(self) -> bool:
        return self.update == "perceptron"

    @property
    def contrasts(self) -> bool:
        """A chosen penalty falls less on the k-mers that tell the two classes apart."""
        return bool(self.encoder.dna) and self.task == "binary"

    @property
    def gives_scores(self) -> bool:
        """Rather than probabilities or amounts."""
        return self.loss in ("hinge", "perceptron")

    @functools.cached_property
    def expander(self) -> Expander:
        keep_indices = self.encoder.kind == "indexed" and self.task != "multiclass"
        weigh = functools.partial(self.idf.weigh, is_text=self.is_text) if self.idf else None
        if self.column_scales:
            weigh = functools.partial(scaled_by_column, encoder=self.encoder, scales=self.column_scales)
        expander = Expander(self.bits, keep_indices, self.crosses, weigh=weigh)
        return with_dna(expander, self.encoder, one_output=self.task != "multiclass")

    @property
    def is_text(self) -> Mask:
        """By group number; one more entry at the end serves NO_GROUP."""
        return np.array([field.role == "text" for field in self.encoder.fields] + [False])

    def outputs(self, classes: int) -> int:
        return classes if self.task == "multiclass" else 1

    def make_loss(self) -> Loss:
        return make_loss(self.loss, self.quantile)

    def make_rule(self) -> Rule:
        if self.loss == "perceptron":
            return Perceptron.of(self.rate, averaged=self.is_averaged)
        if self.screened is not None:
            return Screened(self.rate, self.damping, self.screened)
        return make_rule(self.update, self.rate, self.damping, self.l1, self.l2)

    def fresh_state(self, classes: int, slots: int | None = None) -> State:
        outputs = classes if self.task == "multiclass" else None
        return fresh_state(slots or 1 << self.bits, self.start, outputs)

    def to_json(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The settings, and the arrays that go with them."""
        settings = dataclasses.asdict(dataclasses.replace(self, idf=None))
        del settings["idf"]
        return settings, {} if self.idf is None else {"idf_keys": self.idf.keys, "idf_steps": self.idf.steps}

    @staticmethod
    def from_json(stored: dict[str, Any], arrays: dict[str, Any]) -> "Plan":
        nested: dict[str, Any] = {
            "encoder": encoder_from_json(stored["encoder"]),
            "labelling": Labelling(**stored["labelling"]),
            "crosses": tuple(map(tuple, stored["crosses"])),
            "column_scales": tuple(stored["column_scales"]),
            "idf": Idf(arrays["idf_keys"], arrays["idf_steps"]) if "idf_keys" in arrays else None,
        }
        return Plan(**stored | nested)


def encoder_from_json(stored: dict[str, Any]) -> Encoder:
    fields = tuple(Field(**field) for field in stored["fields"])
    nested: dict[str, Any] = {"fields": fields, "ignored": tuple(stored["ignored"])}
    return Encoder(**stored | nested)
