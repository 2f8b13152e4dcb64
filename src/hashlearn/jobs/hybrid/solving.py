"""The hybrid solver, from a filled cache on: settle the Plan, make an online pass, then run L-BFGS from there."""

from contextlib import ExitStack, closing
from dataclasses import replace

from hashlearn.arrays import release_spare_memory
from hashlearn.cache.rows import RowCache
from hashlearn.features.targets import Names, Targets
from hashlearn.jobs import planning
from hashlearn.jobs.hybrid import preparing
from hashlearn.jobs.hybrid.checkpoint import Checkpoint, passes_of, read_checkpoint, writer_to
from hashlearn.jobs.hybrid.descent import Descent
from hashlearn.jobs.hybrid.first_pass import averaged, first_pass, shelf_for_blocks
from hashlearn.jobs.hybrid.penalty import choose_penalty
from hashlearn.jobs.hybrid.preparing import Sample, Survey
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.passes import Examples
from hashlearn.jobs.validation import Validation
from hashlearn.learn.objective import Problem
from hashlearn.learn.penalty import Start
from hashlearn.learn.pooling import Pool
from hashlearn.learn.sweep import Sweeper
from hashlearn.model.plan import Plan
from hashlearn.team import Team

_PATIENCE = 5


def solve(job: Job, cache: RowCache, plan: Plan, names: Names) -> Trained:
    checkpoint = _checkpoint(job, cache, plan)
    examples = preparing.with_idf(examples_of(cache, plan, names, job), job)
    with ExitStack() as stack:
        team, watch = team_and_validation(stack, examples.plan, names, job)
        counted = preparing.count(examples, plan.outputs(len(names)), job)
        survey, sample = preparing.survey(counted, examples.plan, plan.outputs(len(names)), job)
        is_continued = checkpoint and checkpoint.model
        plan = examples.plan if is_continued else planning.tune(examples.plan, len(names), [sample.own], job)
        plan, start = settle(plan, survey, sample, checkpoint, team, job)
        shelf, notes = shelf_for_blocks(counted, cache, job), counted.notes
        del sample, counted
        release_spare_memory()

        if shelf is not None:
            stack.callback(shelf.close)
        online, size = start is None and job.solver == "hybrid", survey.numbering.size
        examples = replace(examples, plan=plan)
        blocks, moments, learned = first_pass(job, examples, names, survey.numbering, shelf, online, consume=True)
        if shelf is not None:
            cache.close()
        start = start or (averaged(learned, size, Pool(), survey) if learned else survey.zero())
        sizes = moments.sizes(Pool(), survey.shape.saturates)
        del moments, learned
        survey = survey if watch or shelf is None else survey.without_lookup()
        sweeper = Sweeper(size, survey.outputs, survey.numbering.hot, len(blocks), team)
        problem = Problem(blocks, sizes, survey.outputs, sweeper, team, job.cluster)
        model, report = Descent(job, plan, names, survey, problem, watch, checkpoint).run(start)
    return Trained(model, report | notes)


def examples_of(cache: RowCache, plan: Plan, names: Names, job: Job) -> Examples:
    targets = Targets(plan.labelling, names, learning=True, skip_bad_rows=job.skip_bad_rows)
    targets.check_class_weights()
    return Examples(cache, plan, targets, plan.labelling.downsample)


def team_and_validation(stack: ExitStack, plan: Plan, names: Names, job: Job) -> tuple[Team, Validation | None]:
    team = stack.enter_context(closing(Team(job.threads)))
    return team, stack.enter_context(closing(Validation(job, plan, names, _PATIENCE))) if job.validation else None


def settle(
    plan: Plan, survey: Survey, sample: Sample, checkpoint: Checkpoint | None, team: Team, job: Job
) -> tuple[Plan, Start | None]:
    """The final Plan; and a better start than an online pass would reach, if there is one."""
    if checkpoint and checkpoint.model:
        job.progress.tell(f"Continuing from pass {passes_of(checkpoint.model)} of the checkpoint.")
        return checkpoint.model.plan, checkpoint.start(survey)
    if not job.settings.chooses_l2:
        return plan, None
    plan, start = choose_penalty(plan, survey, sample, team, job)
    # An online pass would give hashed k-mers weights that the penalty would only have to take off.
    is_better = len(sample.labels) == survey.rows or plan.encoder.dna
    return plan, start if job.solver == "hybrid" and is_better else None


def _checkpoint(job: Job, cache: RowCache, plan: Plan) -> Checkpoint | None:
    if (path := job.checkpoint) is None:
        return None
    data = (cache.checksum(), cache.rows, cache.features, cache.group_names)
    checkpoint = Checkpoint(data, plan, job.settings, writer_to(path))
    checkpoint.continue_from(read_checkpoint(path), path)
    return checkpoint
