"""`hashlearn train`: check its files, run the job wherever it was asked to run, and show the result."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hashlearn.atomic import check_output
from hashlearn.cli.display import showing_progress
from hashlearn.cli.files import data_from, refuse_replacing_data
from hashlearn.cli.options import Given, reading_from, settings_from
from hashlearn.cli.summary import show
from hashlearn.cluster.communicator import Communicator
from hashlearn.errors import ClusterError, InputError
from hashlearn.explain.load import crowding
from hashlearn.jobs.job import Abandoned, Interrupted, Job, Saving, Trained
from hashlearn.jobs.progress import Progress
from hashlearn.model.description import describe
from hashlearn.model.model import Model, load
from hashlearn.read.data import Data, Files
from hashlearn.settings import option
from hashlearn.workers import training

if TYPE_CHECKING:
    from hashlearn.cluster.mpi import Ranks

_WAYS = ("workers", "mpi", "join")
_NEEDS = {
    **dict.fromkeys(("shard", "bind", "advertise"), ("join",)),
    "deadline": _WAYS,
    "save_every": ("output",),
    "save_names": ("output",),
}


def train(given: Given) -> None:
    _refuse_misfits(given)
    if not given["mpi"]:
        _train(given, None)
        return
    from hashlearn.cli.joining import as_rank

    with as_rank(given) as ranks:
        _train(given | {"quiet": given["quiet"] or ranks.rank > 0}, ranks)


def _refuse_misfits(given: Given) -> None:
    for name, needed in _NEEDS.items():
        if given[name] and not any(given[each] for each in needed):
            spelled = ("-o MODEL" if each == "output" else option(each) for each in needed)
            raise InputError(f"{option(name)} needs {' or '.join(spelled)}")
    ways = [name for name in _WAYS if given[name]]
    if given["save_names"] and (given["mpi"] or given["join"]):
        ways.insert(0, "save_names")
    if len(ways) > 1:
        raise InputError(f"{option(ways[0])} does not work with {option(ways[1])}")


def _train(given: Given, ranks: "Ranks | None") -> None:
    began, output = time.perf_counter(), given["output"]
    with showing_progress(given["quiet"]) as progress:
        job, test = _job(given, progress)
        try:
            trained = _run(job, test, given, ranks)
        except Interrupted as stopped:
            if partial := _saved_beside(stopped.model, output):
                told = f"Interrupted after {stopped.model.rows:,} rows. The model so far is in {partial}"
                print(f"\n{told}", file=sys.stderr)
            raise
        except Abandoned as failure:
            if job.checkpoint:
                failure.checkpoint.save(job.checkpoint)
            if path := job.checkpoint or _saved_beside(failure.checkpoint, output):
                how = "--resume" if job.solver == "online" else "--checkpoint"
                raise ClusterError(f"{failure}. To go on, give {how} {path}") from None
            raise
    if trained is None:
        show({"spare": "the job has succeeded with another copy of this shard"}, given["json"], given["quiet"])
    elif ranks is None or ranks.rank == 0:
        model, report = trained
        if table := crowding(model):
            report["crowded"] = f"the table is {table}"
        saved = str(output) if output else None if given["json"] or given["join"] else "not saved; -o does that"
        report |= describe(model) | {"model": saved, "seconds": round(time.perf_counter() - began, 2)}
        show(report, given["json"], given["quiet"] and test is None)


def _job(given: Given, progress: Progress) -> tuple[Job, Files | None]:
    """And the data to test on."""
    output, checkpoint, settings, reading = (
        given["output"],
        given["checkpoint"],
        settings_from(given),
        reading_from(given),
    )
    data = data_from(given)
    test, validation = (Files(given[name], reading) if given[name] else None for name in ("test", "validate"))
    inputs = [file.path for files in (data, test, validation) if files for file in files.files]
    if inputs.count(None) > 1:
        raise InputError("standard input can be read only once")
    for path in filter(None, (output, checkpoint)):
        check_output(path, inputs)
        refuse_replacing_data(path)
    if output and checkpoint and output.resolve() == checkpoint.resolve():
        raise InputError("--checkpoint and -o name the same file")
    saving = Saving(given["save_every"], lambda model: model.save(output)) if given["save_every"] else None
    resume = load(given["resume"]) if given["resume"] else None
    return Job(
        data, settings, resume, saving, validation, given["cache"], checkpoint, progress, given["deadline"]
    ), test


def _run(job: Job, test: Files | None, given: Given, ranks: "Ranks | None") -> Trained | None:
    def conclude(trained: Trained, output: Path | None, test: Data | None, cluster: Communicator | None) -> Trained:
        if output is not None:
            trained.model.save(output)
        if test is None:
            return trained
        from hashlearn.jobs.scoring import evaluate

        try:
            measured = evaluate(trained.model, test, job.settings.threads, job.progress, cluster=cluster)
        except InputError as error:
            raise InputError(f"{error} (the model has been written to {output})" if output else str(error)) from None
        return trained._replace(report=_with_test(trained.report, measured))

    if ranks or given["join"]:
        from hashlearn.cli import joining

        ending = joining.Ending(given["output"], test, conclude)
        return joining.train_as_rank(job, ranks, ending) if ranks else joining.train_as_joiner(job, given, ending)
    if given["save_names"]:
        from hashlearn.explain.kept import train_keeping_names

        return conclude(train_keeping_names(job), given["output"], test, None)
    return conclude(training.train(job), given["output"], test, None)


def _with_test(report: dict[str, Any], measured: dict[str, Any]) -> dict[str, Any]:
    """The plain names of metrics go to the test data."""
    source = report.pop("measured_on", "")
    is_metric = {name: isinstance(value, float) for name, value in measured.items()}
    trained = {(f"{source}_" if is_metric.get(name) else "") + name: value for name, value in report.items()}
    tested = {("" if is_metric[name] else "test_") + name: value for name, value in measured.items()}
    return trained | {"measured_on": "test"} | tested


def _saved_beside(model: Model, output: Path | None) -> Path | None:
    if output is None or (output.exists() and not output.is_file()):
        return None
    model.save(partial := output.with_name(output.name + ".partial"))
    return partial
