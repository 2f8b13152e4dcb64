"""The entry point: one clear message for a user's mistake, and no traceback."""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

import click

from hashlearn.cli.commands import app
from hashlearn.errors import ClusterError, InputError

CLUSTER_FAILED, MISTAKE, INTERRUPTED, CLOSED_PIPE, TERMINATED = 1, 2, 130, 141, 143


class _Terminated(BaseException):
    """SIGTERM as an exception, so that a half-written output is removed on the way out."""


def run(arguments: list[str]) -> int:
    try:
        app(arguments, prog_name="hashlearn", standalone_mode=False)
        sys.stdout.flush()  # here, so that a result lost to a full disk is an error
    except click.ClickException as error:
        error.show()
        return MISTAKE
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except _Terminated:
        return TERMINATED
    except InputError as error:
        return _complain(str(error))
    except ClusterError as error:
        return _complain(str(error), CLUSTER_FAILED)
    except MemoryError:
        return _complain("there is not enough memory; lower --bits or --threads, or use fewer crosses")
    except (BrokenPipeError, SystemExit):  # Click turns the first into the second
        return CLOSED_PIPE
    except OSError as error:
        return _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return 0


def _complain(message: str, status: int = MISTAKE) -> int:
    print(f"hashlearn: error: {message}", file=sys.stderr)
    return status


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finaliser, and those run for every piece of the data."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(lost)


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def main() -> NoReturn:
    # Imports make a few hundred thousand objects that live to the end, and sweeping them is a tenth of a short run.
    gc.set_threshold(500_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that ours need
    sys.unraisablehook = _repeat_lost_interrupt
    signal.signal(signal.SIGTERM, _terminate)
    status = run(sys.argv[1:])
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # taking the compiler apart would be another tenth, and every file is closed by now
