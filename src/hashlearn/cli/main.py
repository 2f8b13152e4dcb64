"""The entry point: one clear message for a user's mistake, and no traceback."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

import click

from hashlearn.cli.commands import app
from hashlearn.errors import InputError

MISTAKE, INTERRUPTED = 2, 130


def run(arguments: list[str]) -> int:
    try:
        app(arguments, prog_name="hashlearn", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return MISTAKE
    except click.Abort:
        return INTERRUPTED
    except InputError as error:
        return _complain(str(error))
    except MemoryError:
        return _complain("there is not enough memory; lower --bits or --threads, or use fewer crosses")
    except OSError as error:
        return _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return 0


def _complain(message: str) -> int:
    print(f"hashlearn: error: {message}", file=sys.stderr)
    return MISTAKE


def main() -> NoReturn:
    # Imports make a few hundred thousand objects that live to the end, and sweeping them is a tenth of a short run.
    gc.set_threshold(500_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that ours need
    status = run(sys.argv[1:])
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # taking the compiler apart would be another tenth, and every file is closed by now
