"""The online solver from start to end: one pass over the stream, or several over the cache."""

import copy
from contextlib import closing

from hashlearn.arrays import release_spare_memory
from hashlearn.features.classes import Census
from hashlearn.features.crosses import check_names
from hashlearn.jobs import caching, planning
from hashlearn.jobs.job import Interrupted, Job, Trained
from hashlearn.jobs.online.one_pass import OnlinePass
from hashlearn.jobs.progress import merged_notes
from hashlearn.jobs.resuming import refuse_conflicts
from hashlearn.model.model import Model
from hashlearn.parallel import ordered_map
from hashlearn.read.data import Files
from hashlearn.read.encoder import Request
from hashlearn.read.stream import Stream


def train_online(job: Job) -> Trained:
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

    with closing(caching.new_cache(job, job.data, Census.for_task(model.plan.task))) as cache:
        caching.fill_for_training(cache, stream, model.plan.encoder, request, job)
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
