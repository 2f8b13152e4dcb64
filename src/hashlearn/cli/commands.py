"""The commands and what they take. Their work is imported only when one runs, so that `--help` is quick."""

from typing import Annotated

import typer

import hashlearn
from hashlearn.cli import options as o

app = typer.Typer(
    help=hashlearn.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        print("hashlearn", hashlearn.__version__)
        raise typer.Exit


@app.command()
def demo(
    rows: Annotated[int, typer.Option(min=100, help="How many rows to make.")] = 300_000,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Make a synthetic click log, train on it, and evaluate."""
    from hashlearn.cli import actions

    actions.demo(rows, json, quiet)


@app.command()
def train(
    data: o.DataPaths,
    output: o.ModelOutput = None,
    test: o.Test = None,
    label: o.Label = None,
    weight: o.Weight = None,
    offset: o.Offset = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    numeric: o.Numeric = None,
    text: o.Text = None,
    ngrams: o.Ngrams = None,
    char_ngrams: o.CharNgrams = None,
    cross: o.Crosses = None,
    task: o.Task = None,
    positive: o.Positive = None,
    class_weight: o.ClassWeight = None,
    downsample: o.Downsample = None,
    downsampled: o.Downsampled = None,
    bits: o.Bits = None,
    solver: o.Solver = None,
    loss: o.Loss = None,
    quantile: o.Quantile = None,
    update: o.Update = None,
    rate: o.Rate = None,
    l1: o.L1 = None,
    l2: o.L2 = None,
    resume: o.Resume = None,
    save_every: o.SaveEvery = None,
    hogwild: o.Hogwild = False,
    seed: o.Seed = None,
    threads: o.Threads = None,
    format: o.Format = None,
    no_header: o.NoHeader = False,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
    skip_bad_rows: o.SkipBadRows = False,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Learn a model from data."""
    given = dict(locals())
    settings, reading = o.settings_from(given), o.reading_from(given)
    from hashlearn.cli import actions

    actions.train(data, settings, reading, actions.TrainingFiles(output, test, resume, save_every), json, quiet)


@app.command()
def predict(
    model: o.ModelPath,
    data: o.DataPaths,
    output: o.Predictions = None,
    id: o.Id = None,
    margin: o.Margin = False,
    threads: o.Threads = None,
    format: o.Format = None,
    no_header: o.NoHeader = False,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
    skip_bad_rows: o.SkipBadRows = False,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Write a prediction for each row, in order."""
    reading = o.reading_from(locals())
    from hashlearn.cli import actions

    actions.predict(model, data, reading, output, id, margin, threads, json, quiet)


@app.command("eval")
def evaluate(
    model: o.ModelPath,
    data: o.DataPaths,
    label: o.Label = None,
    weight: o.Weight = None,
    threads: o.Threads = None,
    format: o.Format = None,
    no_header: o.NoHeader = False,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
    skip_bad_rows: o.SkipBadRows = False,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Measure a model on labelled data."""
    reading = o.reading_from(locals())
    from hashlearn.cli import actions

    actions.evaluate(model, data, reading, label, weight, threads, json, quiet)
