"""The entry point: one clear message for a user's mistake, and no traceback."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from hashlearn.errors import InputError

MISTAKE, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def run(arguments: list[str]) -> int:
    from hashlearn.cli.commands import app

    try:
        app(arguments, prog_name="hashlearn")
    except SystemExit as stop:
        return int(stop.code or 0)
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
    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = INTERRUPTED
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # taking the compiler apart would be another tenth, and every file is closed by now
