"""Everything that is settled before learning starts. Resuming, and every later `partial_fit`, keep to it."""

import functools
from dataclasses import dataclass
from typing import Any

from hashlearn.features.crosses import Cross
from hashlearn.features.expand import Expander
from hashlearn.features.targets import Labelling
from hashlearn.learn.losses import Loss, make_loss
from hashlearn.learn.rules import Rule, make_rule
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
    seed: int = 0

    @property
    def task(self) -> str:
        return self.labelling.task

    @functools.cached_property
    def expander(self) -> Expander:
        return Expander(self.bits, self.encoder.kind == "indexed" and self.task != "multiclass", self.crosses)

    def make_loss(self) -> Loss:
        return make_loss(self.loss, self.quantile)

    def make_rule(self) -> Rule:
        return make_rule(self.update, self.rate, self.damping, self.l1, self.l2)

    def fresh_state(self, classes: int, slots: int | None = None) -> State:
        outputs = classes if self.task == "multiclass" else None
        return fresh_state(slots or 1 << self.bits, self.start, outputs)

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Plan":
        """The reverse of `dataclasses.asdict` followed by JSON, which turns tuples into lists."""
        encoder = stored["encoder"]
        fields = tuple(Field(**field) for field in encoder["fields"])
        nested = {
            "encoder": Encoder(**encoder | {"fields": fields, "ignored": tuple(encoder["ignored"])}),
            "labelling": Labelling(**stored["labelling"]),
            "crosses": tuple(map(tuple, stored["crosses"])),
        }
        return Plan(**stored | nested)
