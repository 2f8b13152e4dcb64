"""What VW's flags mean: a Plan for the same reader, expander and loop as any other."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hashlearn.arrays import F64
from hashlearn.errors import InputError
from hashlearn.features.targets import Labelling
from hashlearn.features.vw_expander import VwExpander
from hashlearn.learn.rules import EXTRA, SQUARES, WEIGHT
from hashlearn.learn.vw_rule import VwRule
from hashlearn.model.plan import Plan
from hashlearn.read.encoder import Encoder
from hashlearn.read.vw_hashing import VwHashing
from hashlearn.vw_flags import Flags, Options

_ROOMY_BITS = 16
_MOST_GRAMS = 10_000  # that start at one feature

_CROSSES = ("quadratic", "cubic", "interactions")
_FEATURES = ("bit_precision", "hash", "hash_seed", "noconstant", "oaa", "ngram", "skips", "ignore", "keep", *_CROSSES)
_PARTS = ("sgd", "adaptive", "normalized", "invariant")
_DESCENT = (*_PARTS, "learning_rate", "power_t", "initial_t")
_FOR_PREDICTING = (*_FEATURES, "link", "binary", "loss_function", "quantile_tau", "ftrl", "bfgs")
_FOR_RESUMING = (*_DESCENT, "l1", "l2", "ftrl_alpha", "ftrl_beta", "min_prediction", "max_prediction")

_NEEDS = {"probabilities": "oaa", "skips": "ngram", "ftrl_alpha": "ftrl", "ftrl_beta": "ftrl", "mem": "bfgs"}
_NEEDS |= {"termination": "bfgs"}
_CLASHES = {"ftrl": ("bfgs",), "oaa": ("binary", "bfgs")}


@dataclass(frozen=True)
class VwPlan(Plan):
    """Its `loss` is empty if that is unknown, because VW's own files do not record it."""

    flags: Flags = field(default_factory=dict)

    @staticmethod
    def of(flags: Flags) -> "VwPlan":
        """Keeps those of the flags that belong to a model."""
        options = Options(flags)
        loss = {"classic": "squared", None: ""}.get(options.loss_function, options.loss_function)
        two_classes = options.binary or loss in ("logistic", "hinge") or (options.link == "logistic" and not loss)
        return VwPlan(
            Encoder("vw", hashing=VwHashing(options.hash_seed, options.hash == "strings", not options.noconstant)),
            Labelling("multiclass" if options.oaa else "binary" if two_classes else "regression"),
            options.bit_precision,
            tuple(sorted({tuple(term) for name in _CROSSES for term in getattr(options, name)})),
            loss,
            options.quantile_tau,
            "ftrl" if options.ftrl else "vw",
            _rate(options),
            l1=options.l1,
            l2=options.l2,
            solver="lbfgs" if options.bfgs else "online",
            flags={name: flags[name] for name in (*_FOR_PREDICTING, *_FOR_RESUMING) if name in flags},
        )

    def to_json(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"vw": self.flags}, {}

    def for_predicting(self) -> "VwPlan":
        return VwPlan.of({name: value for name, value in self.flags.items() if name in _FOR_PREDICTING})

    @functools.cached_property
    def options(self) -> Options:
        return Options(self.flags)

    @property
    def gives_scores(self) -> bool:
        is_logistic = self.loss == "logistic" or (self.options.link == "logistic" and self.task == "binary")
        return self.task != "regression" and not is_logistic

    @functools.cached_property
    def expander(self) -> VwExpander:
        options = self.options
        kept, ignored = "".join(options.keep), "".join(options.ignore)
        longest, skips = _by_letter(options.ngram), _by_letter(options.skips)
        grams = tuple(
            (max(longest[code], 1) * (chr(code) in kept if kept else chr(code) not in ignored), skips[code])
            for code in range(256)
        )
        if max(math.comb(size + skipped, skipped + 1) for size, skipped in grams) > _MOST_GRAMS:
            raise InputError(f"--ngram and --skips start more than {_MOST_GRAMS:,} grams at each feature, the limit")
        # In a small table a row's features collide, and then it matters that they come group by group, as in VW.
        is_plain = all(size == 1 for size, _ in grams) and self.bits >= _ROOMY_BITS
        return VwExpander(self.bits, crosses=self.crosses, classes=options.oaa or 1, grams=() if is_plain else grams)

    @property
    def columns(self) -> list[int]:
        """Of the table, those that VW saves, in its order."""
        adaptive, normalized, _ = parts(self.options)
        return [WEIGHT, *([EXTRA, SQUARES] if self.options.ftrl else [SQUARES] * adaptive + [EXTRA] * normalized)]

    @property
    def steepness(self) -> float:
        """VW's squared loss has no half."""
        return 2.0 if self.loss == "squared" else 1.0

    @property
    def loss_factor(self) -> float:
        """Nor has the deviance that it reports, though the slope that it follows does."""
        return 2.0 if self.loss == "poisson" else self.steepness

    @property
    def fixed_range(self) -> tuple[float, float] | None:
        low, high = self.options.min_prediction, self.options.max_prediction
        return None if low is None and high is None else (low or 0.0, high or 0.0)

    def fresh_totals(self) -> F64:
        low, high = self.fixed_range or ((-50, 50) if self.loss in ("logistic", "poisson") else (0, 0))
        return np.array([np.float32(low), np.float32(high), initial_time(self.options), 1, 0], np.float64)

    def fresh_lengths(self) -> F64:
        """As in VW, --initial_t counts only for the first class."""
        lengths = np.zeros((self.options.oaa or 1, 2))
        lengths[0] = self.options.initial_t or 0.0
        return lengths

    def rule(self, totals: F64, lengths: F64, rows: int, decay: float) -> VwRule:
        """For a Block of this many rows."""
        options = self.options
        adaptive, normalized, invariant = parts(options)
        power = float(options.power_t)
        powers = power * adaptive, (1.0 if power == 0.5 and not adaptive else 1 - power) * normalized
        return VwRule(
            self.rate * (1.0 if options.ftrl else decay),
            power,
            None if powers == (0.5, 0.5) else powers,
            adaptive,
            normalized,
            invariant and options.loss_function != "classic",
            bool(options.ftrl),
            float(options.ftrl_beta),
            float(self.l1),
            float(self.l2),
            self.steepness,
            2.0**-24 if self.loss == "logistic" else 0.0,  # VW's loss is 0 from there on, in float32
            self.fixed_range is None,
            totals,
            lengths,
            np.zeros(1, np.int64),
            *np.empty((2, rows, len(lengths))),
        )


def parts(options: Options) -> tuple[bool, bool, bool]:
    """Whether the update is adaptive, normalized and invariant. Naming any part turns the others off."""
    unnamed = not any(name in options.given for name in _PARTS)
    return unnamed or bool(options.adaptive), unnamed or bool(options.normalized), unnamed or bool(options.invariant)


def initial_time(options: Options) -> float:
    return float(not any(parts(options)[:2]) if options.initial_t is None else options.initial_t)


def _rate(options: Options) -> float:
    if options.ftrl:
        return float(options.ftrl_alpha)
    adaptive, normalized, _ = parts(options)
    rate = (0.5 if adaptive and normalized else 10.0) if options.learning_rate is None else options.learning_rate
    return float(rate if adaptive or normalized else rate * initial_time(options) ** options.power_t)


def _by_letter(sizes: list[str]) -> list[int]:
    numbers = [0] * 256
    for size in sizes:
        if size[0] in "0123456789":
            numbers = [int(size)] * 256
        else:
            numbers[ord(size[0])] = int(size[1:])
    return numbers


def check_flags(given: Flags, flags: Flags) -> None:
    """`flags` has those of the model too."""
    for name, needed in _NEEDS.items():
        if name in given and needed not in flags:
            raise InputError(f"--{name} needs --{needed}")
    for name, others in _CLASHES.items():
        for other in others:
            if name in flags and other in flags:
                raise InputError(f"--{name} does not work with --{other}")
    if "quantile_tau" in given and flags.get("loss_function") != "quantile":
        raise InputError("--quantile_tau needs --loss_function quantile")
    plan = VwPlan.of(flags)
    if plan.fixed_range and plan.fixed_range[0] >= plan.fixed_range[1]:
        raise InputError("--min_prediction must be below --max_prediction; when one is given, the other defaults to 0")
    if (plan.options.oaa or 1) > 1 << plan.bits:
        raise InputError(f"--oaa {plan.options.oaa} needs a slot for each class; raise -b")


def merged_flags(given: Flags, kept: VwPlan, has_accumulators: bool) -> Flags:
    """A model's flags under those that were given now, which may change anything but what its numbers mean."""
    flags = kept.flags | given
    if "bfgs" in given and "bfgs" not in kept.flags:
        flags = {name: value for name, value in kept.for_predicting().flags.items() if name != "ftrl"} | given
    new, learning = VwPlan.of(flags), "testonly" not in given
    if (new.encoder, new.expander) != (kept.encoder, kept.expander):
        name = next(name for name in _FEATURES if name in given and given[name] != getattr(kept.options, name))
        had = f"has {kept.flags[name]}" if name in kept.flags else "was trained without it"
        raise InputError(f"--{name} conflicts with the model, which {had}")
    if learning and kept.loss and new.loss != kept.loss:
        raise InputError(f"--loss_function {new.loss} conflicts with the model, which has {kept.loss}")
    if learning and has_accumulators and "bfgs" not in flags and new.columns != kept.columns:
        name = next(name for name in ("ftrl", *_PARTS) if name in given)
        raise InputError(f"--{name} conflicts with the model's update rule; start from a --predict_only_model instead")
    return flags
