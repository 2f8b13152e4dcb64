"""The command's options, in the groups that commands share, and their translation into Settings."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from click import Argument, Choice, IntRange, Option

from hashlearn.errors import InputError, quoted
from hashlearn.settings import (
    FORMATS,
    LOSSES,
    MAX_THREADS,
    ROLES,
    SOLVERS,
    TASKS,
    UPDATES,
    Columns,
    Reading,
    Settings,
    parse_crosses,
)

Given = dict[str, Any]


def value(names: str, metavar: str, text: str, kind: Callable[[str], Any] = str, *, repeats: bool = False) -> Option:
    return Option(names.split(), metavar=metavar, help=text, type=kind, multiple=repeats)


def choice(name: str, choices: Sequence[str], text: str) -> Option:
    return Option([name], type=Choice(choices, case_sensitive=False), help=text)


def flag(name: str, text: str) -> Option:
    return Option([name], is_flag=True, help=text)


MODEL = Argument(["model"], type=Path)
DATA = Argument(["data"], nargs=-1, required=True)
LABEL = value("--label", "COLUMN", "The column of labels.")
WEIGHT = value("--weight", "COLUMN", "Each row's importance.")
ID = value("--id", "COLUMN", "Not learned from; `predict` copies it to its output.")

COLUMNS = [
    LABEL,
    WEIGHT,
    value("--offset", "COLUMN", "Added to the margin: log exposure, or a base model's margin."),
    ID,
    value("--ignore", "COLUMNS", "Leave these out. Repeat it, or separate names by commas; globs work.", repeats=True),
    value("--categorical", "COLUMNS", "Read these as categories.", repeats=True),
    value("--numeric", "COLUMNS", "Read these as numbers.", repeats=True),
    value("--text", "COLUMNS", "Read these as free text.", repeats=True),
    value("--dna", "COLUMNS", "Read these as DNA sequences, each of one length.", repeats=True),
    value("--ngrams", "N", "Add runs of up to N words to text.", int),
    value("--char-ngrams", "N", "Add runs of 3 to N characters from each word.", int),
    value("--cross crosses", "A:B[:C]", "Cross columns or namespaces, or `all` pairs. Repeatable.", repeats=True),
]
LABELS = [
    choice("--task", TASKS, "Default: told from the labels."),
    value("--positive", "LABEL", "Which of two classes is the positive one."),
    value("--class-weight", "LABEL=WEIGHT", "Repeatable; or the word `balanced`.", repeats=True),
    value("--downsample", "SHARE", "Keep this share of the negatives, and correct for it.", float),
    value("--downsampled", "SHARE", "The data kept only this share of them; correct for it.", float),
]
LEARNING = [
    value("--bits", "B", "The table has 2^B slots. Default: 24.", int),
    value("--kernel", "FORMULA", "Learn through a kernel: gaussian, polynomial, spectrum(4), linear + gaussian, ..."),
    value("--budget", "ROWS", "The most training rows that a kernel model may keep. Default: chosen.", int),
    choice("--solver", SOLVERS, f"Default: {SOLVERS[0]}."),
    choice("--loss", LOSSES, "Default: logistic for classes, else squared."),
    value("--quantile", "TAU", "For --loss quantile. Default: 0.5.", float),
    choice("--update", UPDATES, "The online rule. Default: normalized."),
    value("--rate", "ETA", "The online step size. Default: chosen from the data.", float),
    value("--passes", "N", "At most this many over the data. Default: 50 for L-BFGS, 1 online.", int),
    value("--tol", "SHARE", "L-BFGS stops when three steps gain less of the objective. Default: 1e-4.", float),
    value("--l1", "PENALTY", "Adds l1 times the sum of |w| to the summed loss.", float),
    value("--l2", "PENALTY", "Adds l2/2 times the sum of w^2 to the summed loss. Default: chosen.", float),
    flag("--hogwild", "Let threads race in the online pass: faster, but never quite the same twice."),
    value("--seed", "N", "For random draws. Default: 0.", int),
]
READING = [
    choice("--format", FORMATS, "Default: told from the name or the first lines."),
    flag("--no-header", "The first line is data; columns are called 1, 2, ..."),
    value("--delimiter", "CHARACTER", "Default: told from the first lines."),
    value("--encoding", "NAME", "Default: UTF-8."),
    choice("--decimal", ("point", "comma"), "Settles numbers like 1,234."),
    choice("--dates", ("dmy", "mdy"), "Settles dates like 03/04/2025."),
    flag("--skip-bad-rows", "Drop and count bad rows instead of stopping."),
]
RUNNING = [
    value("--threads", "N", "Default: every core.", IntRange(1, MAX_THREADS)),
    flag("--json", "Print the result as one JSON object."),
    flag("--quiet", "Show no progress."),
]


def _chosen(kind: Any, given: Given) -> Given:
    return {field.name: given[field.name] for field in fields(kind) if field.name in given}


def reading_from(given: Given) -> Reading:
    delimiter = {"\\t": "\t", "tab": "\t"}.get(given["delimiter"], given["delimiter"])
    return Reading(**_chosen(Reading, given | {"delimiter": delimiter}))


def settings_from(given: Given) -> Settings:
    lists = {name: tuple(column for each in given[name] for column in each.split(",")) for name in ("ignore", *ROLES)}
    translated: Given = {
        "columns": Columns(**_chosen(Columns, given | lists)),
        "crosses": parse_crosses(given["crosses"]),
        "class_weight": _class_weight(given["class_weight"]),
    }
    return Settings(**_chosen(Settings, given) | translated)


def _class_weight(given: tuple[str, ...]) -> dict[str, float] | str | None:
    if given in ((), ("balanced",)):
        return given[0] if given else None
    weights = {}
    for each in given:
        label, _, weight = each.rpartition(max("=:", key=each.rfind))
        try:
            weights[label] = float(weight if label else "")
        except ValueError:
            raise InputError(f"--class-weight {quoted(each)}: write LABEL=WEIGHT, or the word balanced") from None
    return weights
