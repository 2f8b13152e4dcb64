"""The hybrid solver from start to end."""

import itertools
import time
from contextlib import closing

from hashlearn.cache.rows import RowCache
from hashlearn.jobs import caching, planning
from hashlearn.jobs.hybrid.dense import solve_in_place
from hashlearn.jobs.hybrid.solving import solve
from hashlearn.jobs.job import Interrupted, Job, Trained
from hashlearn.jobs.online.one_pass import OnlinePass
from hashlearn.model.model import Model
from hashlearn.read.encoder import Encoder
from hashlearn.read.stream import Stream

_STOPGAP_SECONDS = 2


def train_hybrid(job: Job) -> Trained:
    if trained := solve_in_place(job):
        return trained
    stream = Stream(job.data, planning.first_needs(job.settings), job.threads)
    encoder = planning.look_ahead(stream, job)[0].encoder  # mistakes in the options show now, not after a long read
    request = planning.hybrid_request(encoder, job)
    with closing(caching.new_cache(job, job.data, planning.take_census((), job.settings))) as cache:
        try:
            caching.fill_for_training(cache, stream, encoder, request, job)
            return solve(job, cache, *planning.draft_plan(encoder, cache.census, job))
        except KeyboardInterrupt as stop:
            if isinstance(stop, Interrupted) or not len(cache) or cache.shelf.discarded:
                raise
            raise Interrupted(_stopgap(job, encoder, cache)) from None


def _stopgap(job: Job, encoder: Encoder, cache: RowCache) -> Model:
    """Ctrl-C came before any learning, so learn online from the cache for a moment."""
    plan, names = planning.draft_plan(encoder, cache.census, job)
    model, deadline = Model(plan, names, plan.fresh_state(len(names))), time.monotonic() + _STOPGAP_SECONDS
    in_time = itertools.takewhile(lambda number: number == 0 or time.monotonic() < deadline, range(len(cache)))
    OnlinePass(model, job).run(map(cache.__getitem__, in_time))
    return model
