"""The command's options, and their translation into Settings."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hashlearn.errors import InputError, quoted
from hashlearn.settings import FORMATS, LOSSES, SOLVERS, TASKS, UPDATES, Columns, Reading, Settings, parse_crosses


def _option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


def _flag(name: str, text: str) -> Any:
    return Option(name, help=text)


_LIST = "Repeat it, or separate names by commas; globs work."

DataPaths = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders, globs, or - for standard input.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file that `hashlearn train` wrote.")]
ModelOutput = Annotated[Path | None, _option("MODEL", "Where to write the model.", "--output", "-o")]
Predictions = Annotated[Path | None, _option("OUT", "CSV, or .parquet. Default: standard output.", "--output", "-o")]
Test = Annotated[list[str] | None, _option("DATA", "Evaluate the finished model on this data.")]
Resume = Annotated[Path | None, _option("MODEL", "Go on learning online, from this model.")]
SaveEvery = Annotated[int | None, _option("ROWS", "Write the model this often, for endless streams.")]
Margin = Annotated[bool, _flag("--margin", "Add the raw score.")]

Label = Annotated[str | None, _option("COLUMN", "The column to learn.")]
Weight = Annotated[str | None, _option("COLUMN", "Each row's importance.")]
Offset = Annotated[str | None, _option("COLUMN", "Added to the margin: log exposure, or a base model's margin.")]
Id = Annotated[str | None, _option("COLUMN", "Not learned from; `predict` copies it to its output.")]
Ignore = Annotated[list[str] | None, _option("COLUMNS", f"Leave these out. {_LIST}")]
Categorical = Annotated[list[str] | None, _option("COLUMNS", "Read these as categories.")]
Numeric = Annotated[list[str] | None, _option("COLUMNS", "Read these as numbers.")]
Text = Annotated[list[str] | None, _option("COLUMNS", "Read these as free text.")]
Ngrams = Annotated[int | None, _option("N", "Add runs of up to N words to text.")]
CharNgrams = Annotated[int | None, _option("N", "Add runs of 3 to N characters from each word.")]
Crosses = Annotated[list[str] | None, _option("A:B[:C]", "Cross columns or namespaces, or `all` pairs. Repeatable.")]

Task = Annotated[str | None, _option("|".join(TASKS), "Default: told from the labels.")]
Positive = Annotated[str | None, _option("LABEL", "Which of two classes is the positive one.")]
ClassWeight = Annotated[list[str] | None, _option("LABEL=WEIGHT", "Repeatable; or the word `balanced`.")]
Downsample = Annotated[float | None, _option("SHARE", "Keep this share of the negatives, and correct for it.")]
Downsampled = Annotated[float | None, _option("SHARE", "The data kept only this share of them; correct for it.")]

Bits = Annotated[int | None, _option("B", "The table has 2^B slots. Default: 24.")]
Solver = Annotated[str | None, _option("|".join(SOLVERS), f"Default: {SOLVERS[0]}.")]
Loss = Annotated[str | None, _option("|".join(LOSSES), "Default: logistic for classes, else squared.")]
Quantile = Annotated[float | None, _option("TAU", "For --loss quantile. Default: 0.5.")]
Update = Annotated[str | None, _option("|".join(UPDATES), "The online rule. Default: normalized.")]
Rate = Annotated[float | None, _option("ETA", "The online step size. Default: chosen from the data.")]
L1 = Annotated[float | None, _option("PENALTY", "Adds l1·‖w‖₁ to the summed loss.")]
L2 = Annotated[float | None, _option("PENALTY", "Adds (l2/2)·‖w‖² to the summed loss.")]
Hogwild = Annotated[bool, _flag("--hogwild", "Let threads race: faster, but never quite the same twice.")]
Seed = Annotated[int | None, _option("N", "For random draws. Default: 0.")]
Threads = Annotated[int | None, _option("N", "Default: every core.")]

Format = Annotated[str | None, _option("|".join(FORMATS), "Default: told from the name or the first lines.")]
NoHeader = Annotated[bool, _flag("--no-header", "The first line is data; columns are called 1, 2, ...")]
Delimiter = Annotated[str | None, _option("CHARACTER", "Default: told from the first lines.")]
Encoding = Annotated[str | None, _option("NAME", "Default: UTF-8.")]
Decimal = Annotated[str | None, _option("point|comma", "Settles numbers like 1,234.")]
Dates = Annotated[str | None, _option("dmy|mdy", "Settles dates like 03/04/2025.")]
SkipBadRows = Annotated[bool, _flag("--skip-bad-rows", "Drop and count bad rows instead of stopping.")]

Json = Annotated[bool, _flag("--json", "Print the result as one JSON object.")]
Quiet = Annotated[bool, _flag("--quiet", "Show no progress.")]


def _chosen(kind: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {field.name: given[field.name] for field in fields(kind) if field.name in given}


def reading_from(given: dict[str, Any]) -> Reading:
    delimiter = {"\\t": "\t", "tab": "\t"}.get(given["delimiter"], given["delimiter"])
    return Reading(**_chosen(Reading, given) | {"delimiter": delimiter})


def settings_from(given: dict[str, Any]) -> Settings:
    lists = {
        name: tuple(column for each in given[name] or () for column in each.split(","))
        for name in ("ignore", "categorical", "numeric", "text")
    }
    translated = {
        "columns": Columns(**_chosen(Columns, given) | lists),
        "crosses": parse_crosses(given["cross"] or ()),
        "class_weight": _class_weight(given["class_weight"]),
    }
    return Settings(**_chosen(Settings, given) | translated)


def _class_weight(given: list[str] | None) -> dict[str, float] | str | None:
    if not given or list(given) == ["balanced"]:
        return given[0] if given else None
    weights = {}
    for each in given:
        label, _, weight = each.rpartition("=" if "=" in each and ":" not in each.rpartition("=")[2] else ":")
        try:
            weights[label] = float(weight if label else "")
        except ValueError:
            raise InputError(f"--class-weight {quoted(each)}: write LABEL=WEIGHT, or the word balanced") from None
    return weights
