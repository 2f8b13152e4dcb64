"""How far the online loop is from what memory allows: the same slots, with no arithmetic but one addition."""

import time
from dataclasses import replace

from benchmarks.data import clicks
from benchmarks.measure import Cost, Timed, header, race, row
from hashlearn.features.block import row_of
from hashlearn.features.targets import Targets
from hashlearn.jobs import planning
from hashlearn.jobs.job import Job
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.rules import CELL
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import i64, kernel
from hashlearn.read.data import Files
from hashlearn.read.stream import Stream
from hashlearn.settings import Reading, Settings, parse_crosses


@kernel
def touch(table, block):
    for number in range(len(block.targets)):
        slots, values, ahead = row_of(block, number)
        for at in range(len(slots)):
            prefetch(table, CELL * i64(ahead[at]))
            table[slots[at], 0] += values[at]


def per_feature(plan, sample, learns: bool) -> Timed:
    """Each Block is made just before it is used, as in training; only its use is timed."""
    learner = OnlineLearner(plan.make_loss(), plan.make_rule(), plan.start, plan.fresh_state(2))

    def run() -> Cost:
        learner.state.table[:] = 0
        seconds = features = 0
        for block in (block for rows in sample for block in plan.expander.blocks(rows)):
            began = time.perf_counter()
            learner.learn(block) if learns else touch(learner.state.table, block)
            seconds, features = seconds + time.perf_counter() - began, features + len(block.slots)
        return Cost(seconds / features)

    run()
    return run


header("The online loop, in ns a feature", "rows", "memory alone", "arithmetic alone", "the loop", "over memory alone")
for name, crosses, size in ("plain", (), "medium"), ("`--cross c:c`", "c:c", "test"):
    job = Job(Files([clicks(size)], Reading()), Settings(solver="online", crosses=parse_crosses(crosses)))
    stream = Stream(job.data, planning.first_needs(job.settings), 1)
    model = planning.untrained_model(stream, job)
    plan, targets = model.plan, Targets(model.plan.labelling, model.names, learning=True, skip_bad_rows=False)
    sample = list(stream.map(plan.encoder, planning.hybrid_request(plan.encoder, job), targets.apply))
    in_cache = replace(plan, bits=14)
    costs = race(per_feature(plan, sample, False), per_feature(in_cache, sample, True), per_feature(plan, sample, True))
    row(name, *(f"{cost.seconds * 1e9:.1f}" for cost in costs), f"{costs[2].seconds / costs[0].seconds:.1f}x")
