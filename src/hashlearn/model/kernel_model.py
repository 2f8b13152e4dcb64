"""A trained kernel model: some training rows, and a weight on each for every output."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from hashlearn.arrays import F64
from hashlearn.conforming import conforms, require
from hashlearn.errors import InputError
from hashlearn.features.targets import Names
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.custom import Function, Precomputed
from hashlearn.kernels.formula import parse
from hashlearn.kernels.perceptron import NOBODY, Mistakes, constant_for
from hashlearn.kernels.points import Points, are_strings, count, spans
from hashlearn.kernels.ridge import Spread
from hashlearn.kernels.support import CHUNK, Expansion
from hashlearn.learn.rules import CELL, WEIGHT
from hashlearn.learn.state import OUTPUTS, ROWS, State
from hashlearn.model.file import write_model
from hashlearn.model.kernel_space import Space, compares_strings, refuse_offsets
from hashlearn.model.model import Model
from hashlearn.model.one_row import one_row_scorer, rows_of_one
from hashlearn.model.plan import Plan
from hashlearn.model.weights import Snapshot
from hashlearn.read.letters import decoded
from hashlearn.read.rows import Rows
from hashlearn.settings import MAX_BITS

_CENTRES_AT_ONCE = 2048


@dataclass(frozen=True)
class Record:
    """How it was learned."""

    loss: str  # the Plan's says only what the margins mean, and a calibrated hinge loss gives log-odds too
    budget: int
    rows: int
    precision: str = "float64"
    offered: int = 0  # the rest are a perceptron's: rows of the data, those without a label included
    mistakes: int = 0
    clock: float = 0.0


class Influence(NamedTuple):
    """What one support row adds to a margin."""

    row: int  # how many rows came before it in the training data
    similarity: float  # the kernel's value
    weight: float
    contribution: float


class KernelModel(Model):
    is_linear = False

    def __init__(
        self,
        plan: Plan,
        names: Names,
        kernel: Kernel,
        expansion: Expansion,
        record: Record,
        extra: Mistakes | Spread | None = None,
    ) -> None:
        intercepts, counts = np.zeros((len(expansion.intercepts), CELL)), np.zeros(4, np.int64)
        intercepts[:, WEIGHT], counts[ROWS], counts[OUTPUTS] = expansion.intercepts, record.rows, len(intercepts)
        no_table = np.zeros(0, np.uint32), np.zeros((0, CELL), np.float32)
        super().__init__(plan, names, Snapshot(*no_table, intercepts, counts, np.zeros(4)))
        self.kernel, self.expansion, self.record, self.extra = kernel, expansion, record, extra
        self.space = Space(plan)

    def __repr__(self) -> str:
        return f"<hashlearn {self.plan.task} model: {self.kernel}, {len(self.expansion.numbers):,} support rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelModel, (self.plan, self.names, self.kernel, self.expansion, self.record, self.extra)

    @property
    def description(self) -> dict[str, Any]:
        how = {"update": self.plan.update} if self.plan.gives_scores else {"l2": self.plan.l2}
        return {"kernel": str(self.kernel), "support_rows": len(self.expansion.numbers), "loss": self.record.loss} | how

    @functools.cached_property
    def table(self) -> Any:
        """Scoring asks for this before its threads start. What a kernel model prepares is its centres."""
        centres = self.expansion.centres
        return [(span, self.kernel.against(centres[span])) for span in spans(count(centres), _CENTRES_AT_ONCE)]

    def state(self) -> State:
        raise InputError("a kernel model has no table of weights to go on from")

    def margins(self, rows: Rows) -> F64:
        """Always in float64, so that a row's score does not depend on its company."""
        refuse_offsets(rows)
        return self._by_chunk(rows, self.outputs, self._scores)

    def deviations(self, rows: Rows) -> F64:
        if not isinstance(self.extra, Spread):
            return super().deviations(rows)
        deviations = self._deviations
        return self._by_chunk(rows, 1, lambda X: deviations(self._values(X), self.kernel.diagonal(X))[:, None])[:, 0]

    def influences(
        self, row: Rows | Mapping[Any, Any] | str, top: int | None = 10, output: int | None = None
    ) -> list[Influence]:
        """The support rows that count most for one row, given as to `predict_one`, the largest contribution first.

        `output` is a class number, by default the predicted one. All the contributions and that output's intercept
        sum to its margin; for a voted perceptron, to that of the averaged one.
        """
        rows = row if isinstance(row, Rows) else rows_of_one(self, row)
        output = int(self.margins(rows)[0].argmax()) if output is None else output
        numbers, firsts, which = np.unique(self.expansion.numbers, return_index=True, return_inverse=True)
        weights = np.bincount(which, self.expansion.weights[:, output])  # a perceptron may have kept a row twice
        values = self._values(self.space.points(rows))[0, firsts]
        order = np.argsort(-np.abs(weights * values), kind="stable")[:top]
        columns = (part[order].tolist() for part in (numbers, values, weights, weights * values))
        return list(map(Influence._make, zip(*columns, strict=True)))

    @functools.cached_property
    def _one_row(self) -> Callable[[Any], Any]:
        return one_row_scorer(self, linear=False)

    @functools.cached_property
    def _deviations(self) -> Callable[[F64, F64], F64]:
        if isinstance(self.kernel, Precomputed):
            raise InputError("a standard deviation needs K(x, x), which a precomputed kernel does not give")
        return cast(Spread, self.extra).deviations(self.kernel, self.expansion.centres)

    def _by_chunk(self, rows: Rows, width: int, work: Callable[[Points], F64]) -> F64:
        points, out = self.space.points(rows), np.empty((len(rows), width))
        with np.errstate(all="ignore"):
            for span in spans(len(rows), CHUNK):
                out[span] = work(points if len(rows) <= CHUNK else points[span])
        cause = f"the kernel {self.kernel} overflows on this row, or is NaN"
        rows.reject(~np.isfinite(out.sum(axis=1)), lambda _: cause, skip=False)
        return out

    def _values(self, points: Points) -> F64:
        return np.hstack([against(points) for _, against in self.table])

    def _scores(self, points: Points) -> F64:
        if isinstance(self.extra, Mistakes) and self.plan.update == "voted-perceptron":
            return self.extra.votes(self._values(points) + constant_for(self.kernel), self.record.clock)
        parts = (against(points) @ self.expansion.weights[span] for span, against in self.table)
        return np.asarray(sum(parts, self.expansion.intercepts))

    def save(self, path: str | os.PathLike[str]) -> None:
        for part in self.kernel.walk():
            if isinstance(part, Function):
                raise InputError(f"the kernel {part} cannot be saved, because a model file holds no code")
        plan, arrays = self.plan.to_json()
        centres, numbers, weights, _ = self.expansion
        arrays |= _packed(centres) | {"centre_rows": numbers, "centre_weights": weights}
        kernel = {"formula": str(self.kernel), **asdict(self.record)}
        if isinstance(self.extra, Mistakes):
            arrays |= {f"mistake_{name}": part for name, part in self.extra._asdict().items()}
        elif self.extra is not None:
            arrays["spread"], kernel["spread"] = self.extra.packed, self.extra[:2]
        description = {"plan": plan, "classes": self.names, "notes": {}, "kernel": kernel, "arrays": arrays}
        write_model(Path(path), description, self.learned)


def _packed(centres: Points) -> dict[str, Any]:
    if are_strings(centres):
        texts = [each.encode(errors="surrogateescape") for each in centres]
        starts = np.cumsum([0, *map(len, texts)])
        return {"centre_starts": starts, "centre_text": np.frombuffer(b"".join(texts), np.uint8)}
    return {
        "centre_starts": centres.indptr.astype(np.int64),
        "centre_slots": centres.indices.astype(np.uint32),
        "centre_values": centres.data.astype(np.float32),
    }


def restored(plan: Plan, description: dict[str, Any], snapshot: Snapshot) -> KernelModel:
    """Compiled code checks no bounds, so parts that disagree are a ValueError here."""
    arrays, stored = description["arrays"], dict(description["kernel"])
    kernel, spread, starts = parse(stored.pop("formula")), stored.pop("spread", None), arrays["centre_starts"]
    size, outputs = len(starts) - 1, plan.outputs(len(description["classes"]))
    if compares_strings(plan.encoder):
        centres = decoded(arrays["centre_text"].tobytes(), starts)
    else:
        parts = arrays["centre_values"], arrays["centre_slots"].astype(np.int32), starts.astype(np.int32)
        centres = sparse.csr_array(parts, shape=(size, 1 << MAX_BITS))
        centres.check_format()
    expansion = Expansion(centres, arrays["centre_rows"], arrays["centre_weights"], snapshot.intercepts[:, WEIGHT])
    sound = size > 0 and bool(kernel.takes_strings) == are_strings(centres)
    sound &= [part.shape for part in expansion[1:]] == [(size,), (size, outputs), (outputs,)]
    extra: Mistakes | Spread | None = None
    if plan.gives_scores:
        extra = Mistakes._make(arrays[f"mistake_{name}"] for name in Mistakes._fields)
        pairs = zip(extra, Mistakes.blank(size, outputs), strict=True)
        sound &= all((part.shape, part.dtype) == (blank.shape, blank.dtype) for part, blank in pairs)
        sound &= all(part.min() >= NOBODY and part.max() < outputs for part in (extra.gainers, extra.losers))
    elif spread is not None:
        extra = Spread(spread[0], spread[1], arrays["spread"])
        sound &= extra.packed.shape == (size * (size + 1) // 2,)
    record = Record(**stored)
    require(sound, conforms(record, Record), spread is None or conforms(spread, tuple[float, float]))
    require(record.precision in ("float32", "float64"), min(record.budget, record.offered, record.mistakes) >= 0)
    return KernelModel(plan, description["classes"], kernel, expansion, record, extra)
