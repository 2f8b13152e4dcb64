"""`predict`, `eval` and `demo`: check the files, run the job, and show the result."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from hashlearn.atomic import check_output, replacing
from hashlearn.cli.display import showing_progress
from hashlearn.cli.files import data_from, model_from, refuse_replacing_a_model
from hashlearn.cli.options import Given
from hashlearn.cli.summary import show
from hashlearn.errors import InputError


def predict(given: Given) -> None:
    from hashlearn.jobs.predicting import write_predictions

    output = None if given["output"] == Path("-") else given["output"]
    data, model = data_from(given), model_from(given)
    if output is not None:
        check_output(output, [given["model"], *(file.path for file in data.files)])
        refuse_replacing_a_model(output)
        if output.suffix.lower() in (".gz", ".zst", ".bz2", ".xz", ".tsv", ".json", ".jsonl", ".xls", ".xlsx"):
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

    data, model = data_from(given), model_from(given)
    with showing_progress(given["quiet"]) as progress:
        report = scoring.evaluate(model, data, given["threads"], progress, given["label"], given["weight"])
    show(report, given["json"], quiet=False)


def demo(given: Given) -> None:
    import tempfile

    from hashlearn.cli.training import train
    from hashlearn.synthetic.click_log import as_vw_text, clicks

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
