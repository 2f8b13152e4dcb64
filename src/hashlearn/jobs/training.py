"""Training, as the command and the estimators both do it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from hashlearn.arrays import release_spare_memory
from hashlearn.errors import InputError
from hashlearn.features.crosses import Cross, check_names
from hashlearn.features.targets import Targets
from hashlearn.jobs import planning
from hashlearn.jobs.online import OnlinePass, Saving
from hashlearn.jobs.progress import Progress
from hashlearn.jobs.resuming import refuse_conflicts
from hashlearn.model.model import Model
from hashlearn.parallel import available_threads
from hashlearn.read.data import Data, Files
from hashlearn.read.rows import Rows
from hashlearn.read.stream import Stream
from hashlearn.settings import Settings


class Trained(NamedTuple):
    model: Model
    report: dict[str, Any]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C came while there was already a usable model."""

    def __init__(self, model: Model) -> None:
        self.model = model


def train(
    data: Data,
    settings: Settings,
    *,
    resume: Model | None = None,
    going_on: bool = False,
    saving: Saving | None = None,
    progress: Progress | None = None,
) -> Trained:
    """With `resume`, that model itself goes on learning."""
    progress = progress or Progress()
    threads, skip = settings.threads or available_threads(), data.reading.skip_bad_rows
    if resume is None:
        stream = Stream(data, planning.first_needs(settings), threads)
        model = _begin(stream, settings, progress)
        release_spare_memory()
    else:
        refuse_conflicts(resume, settings)
        model = resume
    plan = model.plan
    request = planning.training_request(plan.encoder, data.reading, bool(plan.crosses), strict=resume is None)
    if resume is not None:
        stream = Stream(data, plan.encoder.needs(request), threads)

    targets = Targets(plan.labelling, model.names, learning=True, skip_bad_rows=skip)
    online = OnlinePass(model, targets, progress, threads, settings.hogwild, saving)
    groups: dict[str, None] = {}
    rows_before = model.rows
    progress.stage("learning", data.size)
    try:
        with closing(stream.map(plan.encoder, request, lambda rows: rows)) as read:
            online.run(_noting_groups(read, groups), all_or_nothing=resume is not None and not isinstance(data, Files))
    except KeyboardInterrupt:
        raise Interrupted(model) from None
    if online.tally.rows == online.tally.unlabelled + online.tally.skipped:
        raise planning.no_labels(data.name, plan.encoder)
    if resume is None:
        check_names(plan.crosses, list(groups))
        targets.check_class_weights()
    name, loss = online.progressive_loss
    return Trained(
        model, {"rows": model.rows - rows_before, "measured_on": "progressive", name: loss, **online.tally.report()}
    )


def _begin(stream: Stream, settings: Settings, progress: Progress) -> Model:
    encoder, sample = planning.sample_data(stream, settings)
    census = planning.take_census(sample, settings)
    if census.rows == 0:
        among = "" if stream.is_all_in_head else f" of the first {sum(map(len, sample)):,}"
        raise planning.no_labels(stream.data.name, encoder, among)
    _check_crosses_early(settings.crosses, sample, stream, progress)
    plan, names = planning.draft_plan(encoder, census, settings)
    plan = planning.tune(plan, names, sample, settings, stream.data.reading.skip_bad_rows, stream.threads)
    return Model(plan, names, plan.fresh_state(len(names)))


def _check_crosses_early(crosses: Sequence[Cross], sample: list[Rows], stream: Stream, progress: Progress) -> None:
    """A namespace may first appear on the last line, so until then its absence is only worth a word."""
    try:
        check_names(crosses, list({name for rows in sample for name in rows.group_names}))
    except InputError as error:
        if not stream.is_all_in_head:
            progress.tell(f"So far: {error}. If that is still so at the end, no model will be written.")


def _noting_groups(stream: Iterable[Rows], groups: dict[str, None]) -> Iterator[Rows]:
    for rows in stream:
        groups.update(dict.fromkeys(rows.group_names))
        yield rows
