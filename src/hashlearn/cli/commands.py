"""The commands and what they take. Their work is imported only when one runs, so that `--help` is quick."""

import importlib
from pathlib import Path
from typing import Any

import click

import hashlearn
from hashlearn.cli.options import (
    COLUMNS,
    DATA,
    ID,
    LABEL,
    LABELS,
    LEARNING,
    MODEL,
    READING,
    RUNNING,
    WEIGHT,
    choice,
    flag,
    value,
)
from hashlearn.cli.vw import VwCommand
from hashlearn.settings import LOSSES


@click.group(help=hashlearn.__doc__, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(hashlearn.__version__, message="%(prog)s %(version)s")
def app() -> None:
    pass


def _command(name: str, action: str, text: str, *parameters: click.Parameter) -> None:
    def run(**given: Any) -> None:
        module, _, function = action.rpartition(".")
        getattr(importlib.import_module(f"hashlearn.cli.{module or 'actions'}"), function)(given)

    epilog = "DATA is files, folders, globs, or - for standard input." if DATA in parameters else None
    app.add_command(click.Command(name, callback=run, params=list(parameters), help=text, epilog=epilog))


_ADVERTISE = value("--advertise", "HOST[:PORT]", "The address that others must call, if it is not the one listened on.")
_DEADLINE = value(
    "--deadline",
    "SECONDS",
    "How long to wait for a missing or idle worker, or the coordinator. Default: 120.",
    click.FloatRange(0, 1e9, min_open=True),
)

_command(
    "demo",
    "demo",
    "Make a synthetic click log, train on it, and evaluate.",
    value("--rows", "N", "How many rows to make. Default: 300,000.", click.IntRange(100)),
    *RUNNING,
)
_command(
    "train",
    "training.train",
    "Learn a model from data.",
    DATA,
    value("-o --output", "MODEL", "Where to write the model.", Path),
    value("--test", "DATA", "Evaluate the finished model on this data.", repeats=True),
    *COLUMNS,
    *LABELS,
    *LEARNING,
    value("--validate", "DATA", "Show the loss on this data after each pass, and keep the best model.", repeats=True),
    value("--cache", "DIR", "Keep the parsed rows here, for later runs on the same data.", Path),
    value("--checkpoint", "FILE", "Save L-BFGS's progress here, and continue from it if it exists.", Path),
    value("--resume", "MODEL", "Go on learning online, from this model.", Path),
    value("--save-every", "ROWS", "Learn online, and write the model this often.", click.IntRange(1)),
    flag("--save-names", "Keep the features' names in the model, for `inspect`. They are values from the data."),
    value("--workers", "N", "Train with this many processes on this machine.", int),
    flag("--mpi", "Train as one of the ranks that mpiexec started."),
    value("--join", "HOST:PORT", "Train as one worker of the job at this coordinator."),
    value("--shard", "I/N", "With --join: which of N workers this is, from 0."),
    value("--bind", "HOST[:PORT]", "Where to listen for other workers. Default: where the coordinator sees this one."),
    _ADVERTISE,
    _DEADLINE,
    *READING,
    *RUNNING,
)
_command(
    "predict",
    "predict",
    "Write a prediction for each row, in order.",
    MODEL,
    DATA,
    value("-o --output", "OUT", "A .csv or .parquet file. Default: standard output.", Path),
    ID,
    flag("--margin", "Add the raw score."),
    flag("--std", "Add the standard deviation, for a kernel model of an amount."),
    *READING,
    *RUNNING,
)
_MEASURING = [
    LABEL,
    WEIGHT,
    choice("--loss", LOSSES, "For a model of Vowpal Wabbit, which does not record its own."),
    value("--quantile", "TAU", "For --loss quantile. Default: 0.5.", float),
]
_command("eval", "evaluate", "Measure a model on labelled data.", MODEL, DATA, *_MEASURING, *READING, *RUNNING)
app.add_command(VwCommand())
_command(
    "coordinator",
    "coordinating.coordinate",
    "Introduce the workers of one job, and watch over them. Prints the address for their --join.",
    value("--bind", "HOST[:PORT]", "Where to listen. Default: 127.0.0.1, which only this machine can reach."),
    value("--port", "N", "Default: any that is free.", click.IntRange(0, 65535)),
    _ADVERTISE,
    _DEADLINE,
    value("-o --output", "MODEL", "Receive the model, and write it here.", Path),
    flag("--quiet", "Show no progress."),
)

_SOME_DATA = click.Argument(["data"], nargs=-1)
_CLASS = value("--class label", "LABEL", "Which of many classes.")
_command(
    "inspect",
    "looking.inspect",
    "Show a model's settings and table load; with data or saved names, its top features and collisions.",
    MODEL,
    _SOME_DATA,
    value("--top", "N", "How many features. Default: 20, or 5 for each of many classes.", click.IntRange(1)),
    _CLASS,
    value("--name", "NAME", "Look up a feature or a column; * stands for anything. Repeatable.", repeats=True),
    value("--slot", "N", "List every feature in this slot. Repeatable.", click.IntRange(0), repeats=True),
    *READING,
    *RUNNING,
)
_command(
    "explain",
    "looking.explain",
    "Show what adds up to one row's margin.",
    MODEL,
    DATA,
    click.Option(["--row"], metavar="N", type=click.IntRange(1), default=1, help="Which row, from 1. Default: 1."),
    value("--top", "N", "How many contributions. Default: 20, or all with --json.", click.IntRange(1)),
    _CLASS,
    *READING,
    *RUNNING,
)
_command(
    "report",
    "looking.report",
    "Write one HTML page about a model, measured on labelled data.",
    MODEL,
    DATA,
    click.Option(["-o", "--output"], metavar="PAGE", type=Path, default="report.html", help="Default: report.html."),
    *_MEASURING,
    *READING,
    *RUNNING,
)
_command(
    "export",
    "looking.export",
    "Write a small model that only scores; or the weights as a table, with the names that DATA gives.",
    MODEL,
    _SOME_DATA,
    click.Option(["-o", "--output"], metavar="OUT", type=Path, required=True, help="A .hl, .csv or .parquet file."),
    *READING,
    *RUNNING,
)
