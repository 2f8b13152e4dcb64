"""The hybrid solver, from a filled cache on: settle the Plan, make an online pass, then run L-BFGS from there."""

from contextlib import ExitStack, closing
from dataclasses import replace

from hashlearn.arrays import release_spare_memory
from hashlearn.cache.rows import RowCache
from hashlearn.cache.shelf import Shelf
from hashlearn.features.targets import Names, Targets
from hashlearn.jobs import caching, planning, preparing
from hashlearn.jobs.checkpoint import Checkpoint
from hashlearn.jobs.descent import Descent
from hashlearn.jobs.first_pass import first_pass
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.passes import Examples
from hashlearn.jobs.preparing import Survey
from hashlearn.jobs.validation import Validation
from hashlearn.learn.objective import Problem
from hashlearn.learn.penalty import Start
from hashlearn.learn.sweep import Sweeper
from hashlearn.model.plan import Plan
from hashlearn.read.rows import Rows
from hashlearn.team import Team

_PATIENCE = 5


def solve(job: Job, cache: RowCache, plan: Plan, names: Names) -> Trained:
    targets = Targets(plan.labelling, names, learning=True, skip_bad_rows=job.skip_bad_rows)
    targets.check_class_weights()
    checkpoint = (
        Checkpoint(job.checkpoint, cache, plan, (job.settings.rate, job.settings.l2)) if job.checkpoint else None
    )
    examples = preparing.with_idf(Examples(cache, plan, targets, plan.labelling.downsample), job)
    with ExitStack() as stack:
        team = stack.enter_context(closing(Team(job.threads)))
        watch = (
            stack.enter_context(closing(Validation(job, examples.plan, names, _PATIENCE))) if job.validation else None
        )
        survey, sample = preparing.survey(examples, plan.outputs(len(names)), job)
        start: Start | None
        if checkpoint and checkpoint.model:
            job.progress.tell(f"Continuing from pass {checkpoint.passes} of the checkpoint.")
            plan, start = checkpoint.model.plan, checkpoint.start(survey)
        else:
            plan, start = _tuned(examples.plan, names, survey, sample, team, job)
        del sample
        release_spare_memory()

        shelf = stack.enter_context(closing(_shelf(survey, job))) if _worth_shelving(survey, cache, job) else None
        online = start is None and job.solver == "hybrid"
        blocks, sizes, reached = first_pass(job, replace(examples, plan=plan), names, survey, shelf, online)
        if shelf is not None:
            cache.close()
            survey = survey if watch else survey.without_lookup()
        sweeper = Sweeper(survey.numbering.size, survey.outputs, survey.numbering.hot, len(blocks), team)
        problem = Problem(blocks, sizes, survey.outputs, sweeper, team, job.cluster)
        descent = Descent(job, plan, names, survey, problem, watch, checkpoint, checkpoint.passes if checkpoint else 0)
        model, report = descent.run(start or reached or survey.zero())
    return Trained(model, report | cache.notes)


def _tuned(plan: Plan, names: Names, survey: Survey, sample: Rows, team: Team, job: Job) -> tuple[Plan, Start | None]:
    """If the sample is all the data, choosing the penalty ends at a better start than an online pass would reach."""
    plan = planning.tune(plan, len(names), [sample], job)
    if not job.settings.chooses_l2:
        return plan, None
    plan, start = preparing.choose_penalty(plan, survey, sample, team, job)
    return plan, start if job.solver == "hybrid" else None


def _shelf(survey: Survey, job: Job) -> Shelf:
    memory = caching.memory_for(job.data)
    return Shelf(memory if survey.block_bytes <= memory else 0, folder=job.cache_folder)


def _worth_shelving(survey: Survey, cache: RowCache, job: Job) -> bool:
    """Finished Blocks make a pass twice as quick. They are kept unless crosses make them too many."""
    if survey.block_bytes <= caching.memory_for(job.data):
        return True
    return survey.features <= 2 * cache.features and cache.shelf.has_room(1.5 * survey.block_bytes)
