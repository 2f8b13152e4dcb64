"""What the user asked for. None means that they left it to us. The command and the estimators both fill these in."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hashlearn.errors import InputError, quoted

MAX_BITS = 30
MAX_CLASSES = 10_000
MAX_COLUMNS = 100_000
MAX_CROSS_MEMBERS = 10
MAX_THREADS = 1024
MAX_WORKERS = 10_000
MAX_BUDGET = 1_000_000
TASKS = ("binary", "multiclass", "regression")
SOLVERS = ("hybrid", "online", "lbfgs")
PERCEPTRONS = ("perceptron", "plain-perceptron", "voted-perceptron")  # the first is averaged
UPDATES = ("adagrad", "normalized", "sgd", "ftrl", *PERCEPTRONS)
ROLES = {"categorical": "category", "numeric": "number", "text": "text", "dna": "dna"}  # by option
FORMATS = ("vw", "libsvm", "csv", "tsv", "parquet", "jsonl")
LOSSES_BY_TASK = {
    "binary": ("logistic", "hinge"),
    "multiclass": ("logistic",),
    "regression": ("squared", "quantile", "poisson"),
}
LOSSES = (*LOSSES_BY_TASK["binary"], *LOSSES_BY_TASK["regression"])


def option(name: str) -> str:
    return "--" + {"crosses": "cross"}.get(name, name).replace("_", "-")


def _check_choice(owner: object, name: str, choices: Collection[str]) -> None:
    value = getattr(owner, name)
    if value is not None and value not in choices:
        raise InputError(f"{option(name)} must be one of {', '.join(choices)}, not {quoted(str(value))}")


def check_number(name: str, value: Any, low: float, high: float, *, whole: bool = False, above: bool = False) -> None:
    kind = numbers.Integral if whole else numbers.Real
    if value is None or (isinstance(value, kind) and low <= float(value) <= high and not (above and value == low)):
        return
    bounds = f"{'above' if above else 'of at least'} {low:g}" + (f" and at most {high:g}" if high < 1e18 else "")
    raise InputError(f"{option(name)} must be a {'whole' if whole else 'finite'} number {bounds}, not {value}")


def parse_crosses(crosses: Iterable[str | Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    """From `"a:b"` or `("a", "b")`, in a standard order, because neither order means anything."""
    parsed = set()
    for cross in [crosses] if isinstance(crosses, str) else crosses:
        names = tuple(sorted(str(name).strip() for name in (cross.split(":") if isinstance(cross, str) else cross)))
        if names != ("all",) and (len(names) < 2 or "" in names):
            raise InputError(f"--cross {quoted(str(cross))}: give two or more names together, as in user:ad, or `all`")
        if len(names) > MAX_CROSS_MEMBERS:
            raise InputError(f"--cross {quoted(str(cross))} has {len(names)} members; the limit is {MAX_CROSS_MEMBERS}")
        parsed.add(names)
    return tuple(sorted(parsed))


@dataclass(frozen=True)
class Reading:
    """How files are spelled, and what to do with a bad row."""

    format: str | None = None
    no_header: bool = False
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        _check_choice(self, "format", FORMATS)
        _check_choice(self, "decimal", ("point", "comma"))
        _check_choice(self, "dates", ("dmy", "mdy"))
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n\0'):
            raise InputError(f"--delimiter must be one ASCII character, not {quoted(self.delimiter)}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {quoted(str(self.encoding))} is unknown; try cp1252 or utf-16") from None

    @property
    def decimal_mark(self) -> int:
        """As a byte, or 0 if it was not given."""
        return {"point": ord("."), "comma": ord(",")}.get(self.decimal or "", 0)


@dataclass(frozen=True)
class Columns:
    """What the columns of a table are for."""

    label: str | None = None
    weight: str | None = None
    offset: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    dna: tuple[str, ...] = ()
    ngrams: int | None = None
    char_ngrams: int | None = None

    def __post_init__(self) -> None:
        check_number("ngrams", self.ngrams, 1, 8, whole=True)
        check_number("char_ngrams", self.char_ngrams, 0, 8, whole=True)


@dataclass(frozen=True)
class Settings:
    columns: Columns = Columns()
    task: str | None = None
    classes: tuple[str, ...] | None = None  # the labels are classes, and these at least are among them
    positive: str | None = None
    class_weight: Mapping[str, float] | str | None = None
    downsample: float | None = None
    downsampled: float | None = None
    kernel: Any = None  # a formula, or from Python a Kernel or a function
    budget: int | None = None
    bits: int | None = None
    crosses: tuple[tuple[str, ...], ...] = ()
    solver: str | None = None
    loss: str | None = None
    quantile: float | None = None
    update: str | None = None
    rate: float | None = None
    passes: int | None = None
    tol: float | None = None
    l1: float | None = None
    l2: float | None = None
    hogwild: bool = False
    threads: int | None = None
    workers: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        for name, choices in ("task", TASKS), ("solver", SOLVERS), ("loss", LOSSES), ("update", UPDATES):
            _check_choice(self, name, choices)
        check_number("bits", self.bits, 1, MAX_BITS, whole=True)
        check_number("budget", self.budget, 2, MAX_BUDGET, whole=True)
        check_number("threads", self.threads, 1, MAX_THREADS, whole=True)
        check_number("workers", self.workers, 1, MAX_WORKERS, whole=True)
        check_number("seed", self.seed, 0, 2**32 - 1, whole=True)
        check_number("passes", self.passes, 1, 1_000_000, whole=True)
        check_number("tol", self.tol, 0, 1)
        check_number("rate", self.rate, 0, 1e30, above=True)
        check_number("quantile", self.quantile, 0, math.nextafter(1, 0), above=True)
        for name in "l1", "l2":
            check_number(name, getattr(self, name), 0, 1e30)
        for name in "downsample", "downsampled":
            check_number(name, getattr(self, name), 0, 1, above=True)
        if isinstance(self.class_weight, Mapping):
            for weight in self.class_weight.values():
                check_number("class_weight", weight, 0, 1e30)
        else:
            _check_choice(self, "class_weight", ("balanced",))
        if self.quantile is not None and self.loss != "quantile":
            raise InputError("--quantile needs --loss quantile")
        if self.class_weight and (self.downsample or self.downsampled):
            raise InputError("--class-weight would undo the correction for --downsample or --downsampled; give one")
        if self.update in PERCEPTRONS:
            self._refuse_for_perceptron()

    def _refuse_for_perceptron(self) -> None:
        for name in "task", "solver", "loss", "l1", "l2", "hogwild", "downsample", "downsampled":
            value = getattr(self, name)
            if value and value not in ("binary", "multiclass", "online"):
                given = option(name) + ("" if value is True else f" {value}")
                raise InputError(f"{given} does not work with --update {self.update}")

    @property
    def chooses_l2(self) -> bool:
        return self.l1 is None and self.l2 is None
