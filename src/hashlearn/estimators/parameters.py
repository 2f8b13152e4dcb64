"""The estimators' parameters. They carry the names of the command's options; `docs/python.md` lists them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from hashlearn.estimators.inputs import spelled
from hashlearn.settings import ROLES, Columns, Reading, Settings, parse_crosses

Part = TypeVar("Part", Columns, Reading, Settings)
Names = str | Sequence[str]


@dataclass(kw_only=True, eq=False, repr=False)
class Encoding(BaseEstimator):  # type: ignore[misc]
    """How data is read and turned into features."""

    bits: int | None = None
    crosses: Sequence[str | Sequence[str]] = ()
    id: str | None = None
    ignore: Names = ()
    categorical: Names = ()
    numeric: Names = ()
    text: Names = ()
    dna: Names = ()
    ngrams: int | None = None
    char_ngrams: int | None = None
    format: str | None = None
    no_header: bool = False
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    skip_bad_rows: bool = False
    threads: int | None = None

    def _as(self, kind: type[Part], **translated: Any) -> Part:
        given = {each.name: getattr(self, each.name) for each in fields(kind) if each.name in vars(self)}
        return kind(**given | translated)

    def _settings(self, label: str | None, all_text: bool, **more: Any) -> Settings:
        roles = {name: _names(getattr(self, name)) for name in ("ignore", *ROLES)}
        if all_text and not any(roles.values()):
            roles["text"] = ("*",)
        positive, weights = vars(self).get("positive"), vars(self).get("class_weight")
        return self._as(
            Settings,
            columns=self._as(Columns, label=label, **roles),
            crosses=parse_crosses(self.crosses or ()),
            positive=None if positive is None else spelled(positive),
            class_weight={spelled(k): w for k, w in weights.items()} if isinstance(weights, Mapping) else weights,
            **more,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class Learning(Encoding):
    weight: str | None = None
    offset: str | None = None
    solver: str | None = None
    loss: str | None = None
    update: str | None = None
    rate: float | None = None
    passes: int | None = None
    tol: float | None = None
    l1: float | None = None
    l2: float | None = None
    validate: Any = None
    cache: str | os.PathLike[str] | None = None
    checkpoint: str | os.PathLike[str] | None = None
    hogwild: bool = False
    save_names: bool = False
    workers: int | None = None
    seed: int | None = None


def settled(value: Any = None) -> Any:
    """A parameter that a subclass does not take."""
    return field(default=value, init=False)


def _names(names: Names | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, () if names is None else names))
