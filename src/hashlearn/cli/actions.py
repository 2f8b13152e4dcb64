"""What each command does: check its files, run the job, and show the result."""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from hashlearn.atomic import replacing
from hashlearn.cli.display import showing_progress
from hashlearn.cli.summary import describe, show
from hashlearn.errors import InputError
from hashlearn.model.model import Model, load
from hashlearn.read.data import Files
from hashlearn.settings import MAX_THREADS, Reading, Settings, check_number


class TrainingFiles(NamedTuple):
    output: Path | None
    test: list[str] | None = None
    resume: Path | None = None
    save_every: int | None = None


def _check_output(output: Path, inputs: Iterable[Path | None]) -> None:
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


def train(
    paths: list[str], settings: Settings, reading: Reading, files: TrainingFiles, json: bool, quiet: bool
) -> None:
    from hashlearn.jobs import scoring, training
    from hashlearn.jobs.online import Saving

    began, output = time.perf_counter(), files.output
    data, test = Files(paths, reading), Files(files.test, reading) if files.test else None
    check_number("save_every", files.save_every, 1, 2**62, whole=True)
    if output is not None:
        _check_output(output, (file.path for file in data.files + (test.files if test else [])))
    elif files.save_every:
        raise InputError("--save-every needs -o MODEL")
    saving = Saving(files.save_every, lambda model: model.save(output)) if output and files.save_every else None
    with showing_progress(quiet) as progress:
        resume = load(files.resume) if files.resume else None
        try:
            model, report = training.train(data, settings, resume=resume, saving=saving, progress=progress)
        except training.Interrupted as stopped:
            _save_partial(stopped.model, output)
            raise
        if output is not None:
            model.save(output)
        if test is not None:
            measured = scoring.evaluate(model, test, settings.threads, progress)
            report = _with_test(report, measured)
    report |= describe(model) | {"model": output and str(output), "seconds": round(time.perf_counter() - began, 2)}
    show(report, json, quiet and test is None)


def _with_test(report: dict[str, Any], measured: dict[str, Any]) -> dict[str, Any]:
    """The plain names of metrics go to the test data."""
    is_metric = {name: isinstance(value, float) for name, value in measured.items()}
    trained = {("progressive_" if is_metric.get(name) else "") + name: value for name, value in report.items()}
    tested = {("" if is_metric[name] else "test_") + name: value for name, value in measured.items()}
    trained.pop("measured_on", None)
    return trained | {"measured_on": "test"} | tested


def _save_partial(model: Model, output: Path | None) -> None:
    if output is not None and (output.is_file() or not output.exists()):
        partial = output.with_name(output.name + ".partial")
        model.save(partial)
        print(f"\nInterrupted after {model.rows:,} rows. The model so far is in {partial}", file=sys.stderr)


def predict(
    model_path: Path,
    paths: list[str],
    reading: Reading,
    output: Path | None,
    id: str | None,
    margin: bool,
    threads: int | None,
    json: bool,
    quiet: bool,
) -> None:
    from hashlearn.jobs.predicting import write_predictions

    check_number("threads", threads, 1, MAX_THREADS, whole=True)
    output = None if output == Path("-") else output
    data, model = Files(paths, reading), load(model_path)
    if output is not None:
        _check_output(output, [model_path, *(file.path for file in data.files)])
        if output.suffix.lower() in (".gz", ".zst", ".bz2", ".xz", ".tsv", ".jsonl"):
            raise InputError(f"{output}: predictions are written as .csv or .parquet")
    elif json:
        raise InputError("--json needs -o OUT, because the predictions would take standard output")
    elif hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`, as other tools do
    parquet = output is not None and output.suffix.lower() in (".parquet", ".pq")
    with (
        showing_progress(quiet or (output is None and sys.stdout.isatty())) as progress,
        replacing(output) if output else nullcontext(sys.stdout.buffer) as out,
    ):
        report = write_predictions(
            model, data, out, parquet=parquet, id=id, with_margin=margin, threads=threads, progress=progress
        )
    show(report, json, quiet, file=sys.stdout if json else sys.stderr)


def evaluate(
    model_path: Path,
    paths: list[str],
    reading: Reading,
    label: str | None,
    weight: str | None,
    threads: int | None,
    json: bool,
    quiet: bool,
) -> None:
    from hashlearn.jobs import scoring

    check_number("threads", threads, 1, MAX_THREADS, whole=True)
    data, model = Files(paths, reading), load(model_path)
    if (label or weight) and model.plan.encoder.kind != "table":
        raise InputError(f"--{'label' if label else 'weight'} is for tables, and this model did not learn from one")
    with showing_progress(quiet) as progress:
        report = scoring.evaluate(model, data, threads, progress, label, weight)
    show(report, json, quiet=False)


def demo(rows: int, json: bool, quiet: bool) -> None:
    import tempfile

    from hashlearn.synthetic import as_vw_text, clicks

    if not quiet:
        print(f"Making a synthetic click log of {rows:,} rows, and more to test on.", file=sys.stderr)
        print("Then: hashlearn train clicks.vw --test test.vw", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        training, test = Path(folder, "clicks.vw"), Path(folder, "test.vw")
        for path, count, seed in (training, rows, 1), (test, rows // 5, 2):
            with path.open("wb") as file:
                file.writelines(map(as_vw_text, clicks(count, seed)))
        train([str(training)], Settings(), Reading(), TrainingFiles(None, [str(test)]), json, quiet)
