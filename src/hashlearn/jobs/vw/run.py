"""One VW command line, from its flags to its files."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Protocol

from hashlearn.arrays import U32, release_spare_memory
from hashlearn.atomic import replacing
from hashlearn.errors import InputError
from hashlearn.jobs.vw.log import Log
from hashlearn.jobs.vw.passes import Passes
from hashlearn.jobs.vw.readable import write_readable
from hashlearn.jobs.vw.source import Parsing, Source, own_cache_path
from hashlearn.model.model import load
from hashlearn.model.vw_model import VwModel
from hashlearn.model.vw_plan import VwPlan, check_flags, merged_flags
from hashlearn.read.files import File
from hashlearn.read.rows import Rows, Strings
from hashlearn.vw_flags import Flags, Options

OUTPUTS = ("final_regressor", "predictions", "raw_predictions", "readable_model", "invert_hash")


class Names(Protocol):
    def add(self, rows: Rows) -> None: ...
    def of(self, slots: U32) -> Strings: ...


def cache_path(options: Options) -> Path | None:
    named = options.cache_file or (options.cache and options.data and Path(options.data + ".cache"))
    return own_cache_path(named) if named else None


def run(
    given: Flags, file: File, tell: Callable[[str], None] | None, new_names: Callable[[VwPlan], Names] | None
) -> None:
    """`new_names` is needed for --invert_hash."""
    model, options = _starting_model(given)
    plan, names = model.plan, new_names(model.plan) if new_names else None
    assert plan.encoder.hashing is not None
    hashing = plan.encoder.hashing._replace(numeric_tags=bool(options.testonly))
    # A cache with a name of its own may later stand in for the data, under other crosses.
    parsing = Parsing(hashing, bool(plan.expander.needs_groups or names or options.cache_file), bool(names))
    solves = options.bfgs and not options.testonly
    with ExitStack() as stack:
        stack.callback(release_spare_memory)
        source = Source(
            file, parsing, is_read_again=options.passes > 1, kept=cache_path(options), rebuild=options.kill_cache
        )
        stack.enter_context(source)
        outputs = [_opened(path, stack) for path in (options.predictions, options.raw_predictions)]
        passes = Passes(
            model, options, source, Log(model, options, tell), outputs[0], outputs[1], names.add if names else None
        )
        if solves:
            from hashlearn.jobs.vw.bfgs import minimise

            model, taken = minimise(passes)
            passes.model = model
            passes.predict()
        else:
            model = passes.run()
            taken = passes.log.passes
        if not (passes.labelled or options.initial_regressor or options.testonly):
            cause = "no row has a label" if passes.rows else "there are no rows"
            raise InputError(f"{source.name}: {cause}, so there is nothing to learn from")
        model = model.for_predicting() if options.predict_only_model else model
        for path, names_of in (options.readable_model, None), (options.invert_hash, names.of if names else None):
            if out := _opened(path, stack):
                write_readable(model, out, names_of)
        if options.final_regressor:
            model.save(options.final_regressor)
    passes.log.finish(passes.labels.holds_out, taken)


def _starting_model(given: Flags) -> tuple[VwModel, Options]:
    path = given.get("initial_regressor")
    if path is None:
        flags = {"loss_function": "squared"} | given
        check_flags(given, flags)
        model = VwModel.untrained(VwPlan.of(flags))
    else:
        if not isinstance(kept := load(path), VwModel):
            raise InputError(
                f"{path}: this model has hashlearn's own hashing; use `hashlearn predict` or `train --resume`"
            )
        flags = merged_flags(given, kept.plan, kept.lengths is not None)
        check_flags(given, flags)
        model = kept.under(VwPlan.of(flags))
    options = Options(flags)
    counts_mistakes = options.oaa or options.binary
    predicts = options.testonly and (counts_mistakes or any(name in given for name in OUTPUTS))
    if not (model.plan.loss or predicts):
        raise InputError(
            f"{path}: a VW model does not record its loss; name it with --loss_function (VW's default is squared)"
        )
    if options.bfgs and not options.testonly and options.passes < 2:
        raise InputError("--bfgs needs --passes of at least 2")
    return model, options


def _opened(path: Path | None, stack: ExitStack) -> BinaryIO | None:
    if path is None:
        return None
    streams = {"stdout": sys.stdout, "/dev/stdout": sys.stdout, "/dev/stderr": sys.stderr}
    return streams[str(path)].buffer if str(path) in streams else stack.enter_context(replacing(path))
