"""What each command does: check its files, run the job, and show the result."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from hashlearn.atomic import replacing
from hashlearn.cli.display import showing_progress
from hashlearn.cli.options import Given, reading_from, settings_from
from hashlearn.cli.summary import show
from hashlearn.errors import InputError
from hashlearn.explain.load import crowding
from hashlearn.model.description import describe
from hashlearn.model.model import Model, load
from hashlearn.read.data import Files
from hashlearn.settings import option


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Before any work is done."""
    if output.is_dir():
        raise InputError(f"{output}: this is a folder; name a file to write")
    if output.exists() and not output.is_file():
        return
    if not os.access(output.resolve().parent, os.W_OK):
        raise InputError(f"{output}: its folder does not exist, or cannot be written to")
    for path in inputs:
        if output.exists() and os.path.samestat(output.stat(), os.fstat(0) if path is None else path.stat()):
            raise InputError(f"{output}: this is one of the inputs, and would be overwritten")


def train(given: Given) -> None:
    from hashlearn.jobs.job import Interrupted, Job, Saving
    from hashlearn.jobs.training import train

    if given["save_names"]:
        from hashlearn.explain.kept import train_keeping_names as train

    began, output, checkpoint = time.perf_counter(), given["output"], given["checkpoint"]
    settings, reading = settings_from(given), reading_from(given)
    data = Files(given["data"], reading)
    test, validation = (Files(given[name], reading) if given[name] else None for name in ("test", "validate"))
    inputs = [file.path for files in (data, test, validation) if files for file in files.files]
    if inputs.count(None) > 1:
        raise InputError("standard input can be read only once")
    for path in filter(None, (output, checkpoint)):
        check_output(path, inputs)
    if output and checkpoint and output.resolve() == checkpoint.resolve():
        raise InputError("--checkpoint and -o name the same file")
    for name in "save_every", "save_names":
        if given[name] and output is None:
            raise InputError(f"{option(name)} needs -o MODEL")
    saving = Saving(given["save_every"], lambda model: model.save(output)) if given["save_every"] else None
    with showing_progress(given["quiet"]) as progress:
        resume = load(given["resume"]) if given["resume"] else None
        try:
            model, report = train(Job(data, settings, resume, saving, validation, given["cache"], checkpoint, progress))
        except Interrupted as stopped:
            _save_partial(stopped.model, output)
            raise
        if output is not None:
            model.save(output)
        if test is not None:
            from hashlearn.jobs.scoring import evaluate

            report = _with_test(report, evaluate(model, test, settings.threads, progress))
    if table := crowding(model):
        report["crowded"] = f"the table is {table}"
    report |= describe(model) | {"model": output and str(output), "seconds": round(time.perf_counter() - began, 2)}
    show(report, given["json"], given["quiet"] and test is None)


def _with_test(report: dict[str, Any], measured: dict[str, Any]) -> dict[str, Any]:
    """The plain names of metrics go to the test data."""
    source = report.pop("measured_on", "")
    is_metric = {name: isinstance(value, float) for name, value in measured.items()}
    trained = {(f"{source}_" if is_metric.get(name) else "") + name: value for name, value in report.items()}
    tested = {("" if is_metric[name] else "test_") + name: value for name, value in measured.items()}
    return trained | {"measured_on": "test"} | tested


def _save_partial(model: Model, output: Path | None) -> None:
    if output is not None and (output.is_file() or not output.exists()):
        partial = output.with_name(output.name + ".partial")
        model.save(partial)
        print(f"\nInterrupted after {model.rows:,} rows. The model so far is in {partial}", file=sys.stderr)


def predict(given: Given) -> None:
    from hashlearn.jobs.predicting import write_predictions

    output = None if given["output"] == Path("-") else given["output"]
    data, model = Files(given["data"], reading_from(given)), load(given["model"])
    if output is not None:
        check_output(output, [given["model"], *(file.path for file in data.files)])
        if output.suffix.lower() in (".gz", ".zst", ".bz2", ".xz", ".tsv", ".jsonl"):
            raise InputError(f"{output}: predictions are written as .csv or .parquet")
    elif given["json"]:
        raise InputError("--json needs -o OUT, because the predictions would take standard output")
    with (
        showing_progress(given["quiet"] or (output is None and sys.stdout.isatty())) as progress,
        replacing(output) if output else nullcontext(sys.stdout.buffer) as out,
    ):
        report = write_predictions(
            model,
            data,
            out,
            parquet=output is not None and output.suffix.lower() in (".parquet", ".pq"),
            id=given["id"],
            with_margin=given["margin"],
            with_std=given["std"],
            threads=given["threads"],
            progress=progress,
        )
    show(report, given["json"], given["quiet"], file=sys.stdout if given["json"] else sys.stderr)


def evaluate(given: Given) -> None:
    from hashlearn.jobs import scoring

    data, model = Files(given["data"], reading_from(given)), load(given["model"])
    with showing_progress(given["quiet"]) as progress:
        report = scoring.evaluate(model, data, given["threads"], progress, given["label"], given["weight"])
    show(report, given["json"], quiet=False)


def demo(given: Given) -> None:
    import tempfile

    from hashlearn.synthetic import as_vw_text, clicks

    rows = given.pop("rows") or 300_000
    if not given["quiet"]:
        print(f"Making a synthetic click log of {rows:,} rows, and more to test on.", file=sys.stderr)
        print("Then: hashlearn train clicks.vw --test test.vw", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        training, test = Path(folder, "clicks.vw"), Path(folder, "test.vw")
        for path, count, seed in (training, rows, 1), (test, rows // 5, 2):
            with path.open("wb") as file:
                file.writelines(map(as_vw_text, clicks(count, seed)))
        command = click.get_current_context().find_root().command.commands["train"]  # type: ignore[attr-defined]
        train(command.make_context("train", [str(training), "--test", str(test)]).params | given)
