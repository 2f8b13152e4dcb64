"""Training, as the command and the estimators both do it: which steps each solver takes."""

import copy
import itertools
import time
from contextlib import closing

from hashlearn.arrays import release_spare_memory
from hashlearn.cache.rows import RowCache
from hashlearn.errors import InputError
from hashlearn.features.classes import Census
from hashlearn.features.crosses import check_names
from hashlearn.jobs import caching, planning
from hashlearn.jobs.job import Interrupted, Job, Trained
from hashlearn.jobs.online import OnlinePass
from hashlearn.jobs.progress import merged_notes
from hashlearn.jobs.resuming import refuse_conflicts
from hashlearn.model.model import Model
from hashlearn.parallel import ordered_map
from hashlearn.read.data import Files
from hashlearn.read.encoder import Encoder, Request
from hashlearn.read.stream import Stream

_STOPGAP_SECONDS = 2


def train(job: Job) -> Trained:
    try:
        if job.settings.kernel is not None or (job.resume is not None and job.resume.plan.solver == "kernel"):
            from hashlearn.jobs.kernel.training import train_kernel

            return train_kernel(job)
        refuse_misfits(job)
        return _train_online(job) if job.solver == "online" else _train_hybrid(job)
    finally:
        release_spare_memory()


def refuse_misfits(job: Job) -> None:
    settings = job.settings
    if settings.budget is not None or settings.update == "voted-perceptron":
        raise InputError(f"{'--budget' if settings.budget else '--update voted-perceptron'} needs --kernel")
    only_online: dict[str, object] = {"--resume": job.resume, "--save-every": job.saving}
    unfit: dict[str, dict[str, object]] = {
        "hybrid": only_online,
        "lbfgs": only_online
        | {"--hogwild": settings.hogwild or None, "--update": settings.update, "--rate": settings.rate},
        "online": {"--tol": settings.tol, "--checkpoint": job.checkpoint},
    }
    for name, value in unfit[job.solver].items():
        if value is not None:
            reason = "" if settings.solver else f", which {job.implies_online} implies"
            raise InputError(f"{name} does not work with --solver {job.solver}{reason}")
    if job.saving and ((settings.passes or 1) > 1 or job.cache_folder or job.validation):
        raise InputError(
            "--save-every is for one pass over a stream; it does not work with --passes, --cache or --validate"
        )


def _train_hybrid(job: Job) -> Trained:
    from hashlearn.jobs.hybrid import solve

    stream = Stream(job.data, planning.first_needs(job.settings), job.threads)
    encoder = planning.look_ahead(stream, job)[0].encoder  # mistakes in the options show now, not after a long read
    request = planning.hybrid_request(encoder, job)
    with closing(caching.new_cache(job, job.data, planning.take_census((), job.settings))) as cache:
        try:
            _fill(cache, stream, encoder, request, job)
            return solve(job, cache, *planning.draft_plan(encoder, cache.census, job))
        except KeyboardInterrupt as stop:
            if isinstance(stop, Interrupted) or not len(cache):
                raise
            raise Interrupted(_stopgap(job, encoder, cache)) from None


def _fill(cache: RowCache, stream: Stream, encoder: Encoder, request: Request, job: Job) -> None:
    caching.fill(cache, stream, encoder, request, job)
    release_spare_memory()
    if cache.rows == 0:
        raise planning.no_labels(job.data.name, encoder)
    if job.resume is None:
        check_names(job.settings.crosses, cache.group_names)


def _stopgap(job: Job, encoder: Encoder, cache: RowCache) -> Model:
    """Ctrl-C came before any learning, so learn online from the cache for a moment."""
    plan, names = planning.draft_plan(encoder, cache.census, job)
    model, deadline = Model(plan, names, plan.fresh_state(len(names))), time.monotonic() + _STOPGAP_SECONDS
    in_time = itertools.takewhile(lambda number: number == 0 or time.monotonic() < deadline, range(len(cache)))
    OnlinePass(model, job).run(map(cache.__getitem__, in_time))
    return model


def _train_online(job: Job) -> Trained:
    if job.resume is None:
        stream = Stream(job.data, planning.first_needs(job.settings), job.threads)
        model = planning.untrained_model(stream, job)
        release_spare_memory()
    else:
        refuse_conflicts(job.resume, job.settings)
        model = job.resume
    encoder = model.plan.encoder
    request = planning.training_request(
        encoder, job.data.reading, model.plan.expander.needs_groups, strict=not job.resume
    )
    if job.resume is not None:
        stream = Stream(job.data, encoder.needs(request), job.threads)
    try:
        if (job.settings.passes or 1) > 1 or job.cache_folder or job.validation:
            return _several_passes(model, stream, request, job)
        return _one_pass(model, stream, request, job)
    except KeyboardInterrupt:
        raise Interrupted(model) from None


def _one_pass(model: Model, stream: Stream, request: Request, job: Job) -> Trained:
    if model.plan.expander.is_costly:  # parsing is then the lesser part; its threads would push the others aside
        stream.threads = max(job.threads // 2, 1)
    online = OnlinePass(model, job)
    job.progress.stage("learning", job.data.size)
    with closing(stream.map(model.plan.encoder, request, lambda rows: rows)) as read:
        in_place = job.resume is not None and not isinstance(job.data, Files)
        (online.run_or_undo if in_place else online.run)(read)
    if online.tally.rows == online.tally.unlabelled + online.tally.skipped:
        raise planning.no_labels(job.data.name, model.plan.encoder)
    if job.resume is None:
        check_names(model.plan.crosses, list(online.groups))
        online.targets.check_class_weights()
    return Trained(model, online.report())


def _several_passes(model: Model, stream: Stream, request: Request, job: Job) -> Trained:
    from hashlearn.jobs.validation import STOPPED, Validation

    with closing(
        caching.new_cache(job, job.data, Census(wanted=True, overflowed=model.plan.task == "regression"))
    ) as cache:
        _fill(cache, stream, model.plan.encoder, request, job)
        best, watch = model, None
        for number in range(1, (job.settings.passes or 1) + 1):
            online = OnlinePass(model, job)
            job.progress.stage(f"pass {number}", cache.rows)
            online.run(ordered_map(cache.__getitem__, range(len(cache)), job.threads))
            if number == 1:  # later passes have seen their rows, so only this one's loss is progressive
                report = online.report() | merged_notes([cache.notes, online.tally.report()])
                if job.resume is None:
                    online.targets.check_class_weights()
                watch = job.validation and Validation(job, model.plan, model.names, patience=2)
            report["passes"] = number
            report |= online.finish_early(number) if online.has_separated else online.findings()
            if watch and watch.improved(number, watch.summed_loss(model)):
                best = copy.deepcopy(model)
            elif watch and watch.is_exhausted:
                report["stopped"] = STOPPED
            if "stopped" in report:
                break
    if watch:
        watch.close()
    return Trained(best, report | (watch.report() if watch else {}))
