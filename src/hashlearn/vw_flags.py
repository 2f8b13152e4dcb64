"""Vowpal Wabbit's flags, as its command line and its model files spell them."""

import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hashlearn.errors import InputError, nearest, quoted
from hashlearn.settings import MAX_BITS, MAX_CLASSES, MAX_CROSS_MEMBERS

Flags = dict[str, Any]  # those that were given, by their long names

VW_LOSSES = ("squared", "classic", "logistic", "hinge", "quantile", "poisson")


class Flag(NamedTuple):
    help: str
    read: Callable[[str], Any] | None = None  # None for a switch; a ValueError says what the value must be
    default: Any = None
    short: str = ""

    @property
    def repeats(self) -> bool:
        return isinstance(self.default, tuple)


def _number(low: float = -1e38, high: float = 1e38, kind: Any = float) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            number = kind(text)
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            bounds = f" of at least {low:g}" * (low > -1e38) + f" and at most {high:,}" * (high < 1e38)
            raise ValueError(f"a {'whole' if kind is int else 'finite'} number{bounds}")
        return number

    return read


def _matching(pattern: str, meaning: str) -> Callable[[str], str]:
    """The text as letters: its bytes, with `\\x20` and the like resolved, each as a Latin-1 character."""

    def read(text: str) -> str:
        letters = re.sub(rb"\\x([0-9a-fA-F]{2})", lambda found: bytes([int(found[1], 16)]), os.fsencode(text))
        if not re.fullmatch(pattern, letters.decode("latin-1"), re.DOTALL):
            raise ValueError(meaning)
        return letters.decode("latin-1")

    return read


def _one_of(*choices: str) -> Callable[[str], str]:
    return _matching("|".join(choices), f"one of {', '.join(choices)}")


def _class_weights(text: str) -> dict[int, float]:
    try:
        return {int(label): _number(0)(weight) for label, weight in (each.split(":") for each in text.split(","))}
    except ValueError:
        raise ValueError("CLASS:WEIGHT, with a whole number for the class") from None


def _interval(text: str) -> float:
    """A whole number adds, and one with a point multiplies."""
    number: float = _number(0, kind=float if "." in text else int)(text)
    return number if number > 1 else 1.1 if "." in text else 1


_LETTERS = _matching(".+", "the first letters of namespaces")
_SOME_LETTERS = _matching(f".{{2,{MAX_CROSS_MEMBERS}}}", f"2 to {MAX_CROSS_MEMBERS} first letters of namespaces")
_SIZE = _matching(r"\D?\d\d?", "a number below 100, or a namespace's first letter and that number")
_AMOUNT, _COUNT = _number(0), _number(1, kind=int)

FLAGS = {
    "data": Flag("The data. Default: standard input.", str, short="d"),
    "compressed": Flag("Has no effect: compression is told from the data."),
    "final_regressor": Flag("Write the model here, in hashlearn's format.", Path, short="f"),
    "initial_regressor": Flag("Start from this model: VW's, or one that -f wrote.", Path, short="i"),
    "testonly": Flag("Predict, and do not learn.", short="t"),
    "predictions": Flag("Write a prediction for each row here.", Path, short="p"),
    "raw_predictions": Flag("The same, neither clipped nor linked.", Path, short="r"),
    "readable_model": Flag("Write the weights as text.", Path),
    "invert_hash": Flag("The same, with the names of their features.", Path),
    "predict_only_model": Flag("Save only what predicting needs."),
    "save_resume": Flag("Has no effect: it is the default."),
    "cache": Flag("Keep the parsed rows beside the data.", short="c"),
    "cache_file": Flag("Keep them under this name, with .hl before its extension.", Path),
    "kill_cache": Flag("Parse the data again even if it has not changed.", short="k"),
    "passes": Flag("Passes over the data.", _COUNT, 1),
    "holdout_off": Flag("Learn from every line, however many passes there are."),
    "holdout_period": Flag("Hold out every n-th line.", _number(2, kind=int), 10),
    "holdout_after": Flag("Hold out all lines after this one instead.", _number(0, kind=int), 0),
    "early_terminate": Flag("Stop after this many passes with no better holdout loss.", _COUNT, 3),
    "bit_precision": Flag("The table has 2^b slots.", _number(1, MAX_BITS, int), 18, "b"),
    "quadratic": Flag("Cross two groups; : is any.", _matching("..", "two first letters of namespaces"), (), "q"),
    "cubic": Flag("Cross three.", _matching("...", "three first letters of namespaces"), ()),
    "interactions": Flag("Cross any number.", _SOME_LETTERS, ()),
    "ngram": Flag("Add runs of up to N features; aN, only in the group a.", _SIZE, ()),
    "skips": Flag("Let a run skip up to N features.", _SIZE, ()),
    "ignore": Flag("Leave out these groups.", _LETTERS, ()),
    "keep": Flag("Leave out all other groups.", _LETTERS, ()),
    "noconstant": Flag("Add no constant feature."),
    "hash": Flag("With `strings`, a name of digits is its own hash.", _one_of("strings", "all"), "strings"),
    "hash_seed": Flag("The seed of the hash.", _number(0, 2**32 - 1, int), 0),
    "learning_rate": Flag("Default: 0.5; 10 with only some parts of the update.", _AMOUNT, short="l"),
    "power_t": Flag("How quickly the rate falls.", _number(0, 1), 0.5),
    "initial_t": Flag("Where the count of rows starts. Default: 0; 1 for plain SGD.", _AMOUNT),
    "decay_learning_rate": Flag("Multiplies the rate after each pass.", _AMOUNT, 1.0),
    "sgd": Flag("Use none of the next three, unless they are named."),
    "adaptive": Flag("A rate for each feature, from its gradients."),
    "normalized": Flag("A rate for each feature, from its scale."),
    "invariant": Flag("Steps that never overshoot."),
    "l1": Flag("The L1 penalty.", _AMOUNT, 0.0),
    "l2": Flag("The L2 penalty.", _AMOUNT, 0.0),
    "loss_function": Flag(f"One of {', '.join(VW_LOSSES)}. Default: squared.", _one_of(*VW_LOSSES)),
    "quantile_tau": Flag("For the quantile loss.", _number(0, 1), 0.5),
    "link": Flag("Or logistic, glf1, poisson.", _one_of("identity", "logistic", "glf1", "poisson"), "identity"),
    "binary": Flag("Predict -1 or 1, and report the share of mistakes."),
    "min_prediction": Flag("Clip predictions here, rather than at the least label.", _number()),
    "max_prediction": Flag("And here, rather than at the greatest.", _number()),
    "classweight": Flag("CLASS:WEIGHT multiplies the importance of a class.", _class_weights, ()),
    "oaa": Flag("One against all, for this many classes.", _number(2, MAX_CLASSES, int)),
    "probabilities": Flag("With --oaa, predict each class's probability."),
    "ftrl": Flag("Learn by FTRL-proximal."),
    "ftrl_alpha": Flag("Its rate.", _number(1e-30), 0.5),
    "ftrl_beta": Flag("Its damping.", _AMOUNT, 1.0),
    "bfgs": Flag("Learn by L-BFGS."),
    "mem": Flag("The pairs that it remembers.", _number(0, 1000, int), 15),
    "termination": Flag("It stops when it gains less than this share.", _number(0, 1), 0.001),
    "progress": Flag("Report every N rows; with a point, each time they grow by that factor.", _interval, 2.0, "P"),
    "quiet": Flag("Report nothing."),
}
_BY_SHORT = {flag.short: name for name, flag in FLAGS.items() if flag.short}
_FLAG_LIKE = re.compile("--|-[A-Za-z]")


def parse_flags(words: Sequence[str]) -> Flags:
    """As in VW, a flag that repeats takes all the words up to the next flag; but not the name of a file."""
    flags: Flags = {}
    waiting, repeating = list(words)[::-1], None
    while waiting:
        word = waiting.pop()
        if _FLAG_LIKE.match(word):
            name, text = _split(word)
            repeating = name if FLAGS[name].repeats else None
            if text is None and FLAGS[name].read is not None:
                if not waiting or waiting[-1].startswith("--"):
                    raise InputError(f"{word} needs a value")
                text = waiting.pop()
        else:
            name, text = repeating if repeating and not os.path.isfile(word) else "data", word  # noqa: PTH113
        set_flag(flags, name, text)
    return flags


def _split(word: str) -> tuple[str, str | None]:
    if word.startswith("--"):
        name, equals, text = word[2:].partition("=")
        spelled = f"--{name}"
    else:
        name, equals, text, spelled = _BY_SHORT.get(word[1], ""), word[2:], word[2:].removeprefix("="), word[:2]
    if name not in FLAGS:
        near = nearest(name, FLAGS)
        hint = f"; the nearest that it does is --{near}" if near else "; --help lists those that it does"
        raise InputError(f"{quoted(spelled)} is not a flag that `hashlearn vw` supports{hint}")
    return name, text if equals else None


def set_flag(flags: Flags, name: str, text: str | None) -> None:
    flag = FLAGS[name]
    if flag.read is None and text is not None:
        raise InputError(f"--{name} takes no value, and was given {quoted(text)}")
    try:
        value = True if flag.read is None else flag.read(text or "")
    except ValueError as error:
        raise InputError(f"--{name} must be {error}, not {quoted(text or '')}") from None
    if flag.repeats:
        flags[name] = [*flags.get(name, ()), value]
    elif flags.setdefault(name, value) != value:
        raise InputError(f"--{name} is given twice, as {quoted(str(flags[name]))} and as {quoted(str(value))}")


class Options:
    """Flags as attributes, with their defaults."""

    def __init__(self, flags: Flags) -> None:
        self.given = flags

    def __getattr__(self, name: str) -> Any:
        if name not in FLAGS:
            raise AttributeError(name)
        return self.given.get(name, FLAGS[name].default)
