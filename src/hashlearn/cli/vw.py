"""`hashlearn vw`. VW's flags do not follow Click's grammar, so the words go to a parser of their own."""

import itertools
import os
import sys
from pathlib import Path

import click

from hashlearn.errors import InputError
from hashlearn.vw_flags import FLAGS, Flags, Options, parse_flags


class VwCommand(click.Command):
    def __init__(self) -> None:
        text = "Run a Vowpal Wabbit command line for a linear model, with VW's hashing, updates and outputs."
        super().__init__("vw", help=text, options_metavar="[VW-FLAGS] [DATA]")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        super().parse_args(ctx, [word for word in args if word in ctx.help_option_names])
        ctx.params["flags"] = parse_flags(args)
        return []

    def invoke(self, ctx: click.Context) -> None:
        _run(ctx.params["flags"])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Flags"):
            formatter.write_dl(
                (
                    f"-{flag.short}, " * bool(flag.short) + f"--{name}" + " ARG" * bool(flag.read),
                    flag.help + f" Default: {flag.default}." * bool(flag.default),
                )
                for name, flag in FLAGS.items()
            )


def _run(flags: Flags) -> None:
    from hashlearn.atomic import check_output, is_stream
    from hashlearn.jobs.vw.run import OUTPUTS, cache_path, run
    from hashlearn.model.file import is_from_vw
    from hashlearn.read.files import STANDARD_INPUT, File

    if flags.get("data") == STANDARD_INPUT:
        del flags["data"]
    options = Options(flags)
    file = File(None if options.data is None else Path(options.data))
    if file.path and (file.path.is_dir() or not file.path.exists()):
        raise InputError(f"{options.data}: no such file")
    if file.path is None and not options.cache_file and sys.stdin.isatty():
        raise InputError("no data was given; name it with -d, or send it to standard input")
    named = {f"--{name}": flags[name] for name in OUTPUTS if name in flags} | {"the cache": cache_path(options)}
    is_file = {name: str(path) != "stdout" or name == "--final_regressor" for name, path in named.items()}
    outputs = {name: path for name, path in named.items() if path and is_file[name]}
    for name, path in outputs.items():
        # -i and -f may be one file, which is how a model is brought up to date. But VW could not read ours.
        start = options.initial_regressor
        is_updated = name == "--final_regressor" and start and not is_from_vw(start)
        check_output(path, [file.path, *([] if is_updated or not start else [start])])
    for (name, path), (other, other_path) in itertools.combinations(outputs.items(), 2):
        if os.path.realpath(path) == os.path.realpath(other_path) and not is_stream(path):
            raise InputError(f"{name} and {other} name the same file")
    tell = None if options.quiet else lambda text: print(text, file=sys.stderr, flush=True)
    if options.invert_hash:
        from hashlearn.explain.slot_names import SlotNames
    run(flags, file, tell, SlotNames if options.invert_hash else None)
