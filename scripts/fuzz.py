"""Fuzz one of our parsers with bounds checks on: `python scripts/fuzz.py TARGET --seconds 600 --seed 1`.

A finding is any exception but InputError and ClusterError, a wrong answer, a crash or a hang. Each distinct one is
printed once, with the command that repeats it. The status is 1 if there were any.
"""

import argparse
import faulthandler
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from fuzzing import TARGETS, prepare, run_case

HANG_SECONDS = 120  # a case may have to compile
MEMORY = 12 << 30  # of address space


def announce(options: argparse.Namespace, case: int, what: str) -> None:
    print(f"\nFINDING: {what}\nTo repeat it: {sys.argv[0]} {options.target} --seed {options.seed} --case {case}")
    sys.stdout.flush()


def work(options: argparse.Namespace, folder: str, case, findings, spent) -> None:
    """In a process of its own, so that a crash or a hang ends only that."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    warnings.simplefilter("ignore")
    faulthandler.enable()
    os.chdir(folder)
    check, seen, armed = prepare(options.target), set(), 0.0
    while spent.value < options.seconds:
        if time.monotonic() > armed + 1:  # arming starts a thread, which takes longer than most cases
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__)
            armed = time.monotonic()
        began, case.value = time.monotonic(), case.value + 1
        try:
            run_case(check, options.seed, case.value)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "hashlearn" in Path(frame.filename).parts] or frames
            if (kind := (type(error), ours[-1].filename, ours[-1].lineno)) not in seen:
                seen.add(kind)
                findings.value += 1
                announce(options, case.value, "".join(traceback.format_exception(error, limit=-4))[-4000:].strip())
        spent.value += min(time.monotonic() - began, 1)  # compiling does not count
        if options.case:
            return


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, help="run only this one")
    options, context = parser.parse_args(), multiprocessing.get_context("spawn")
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    before = (options.case or 1) - 1
    case, findings, spent = context.RawValue("q", before), context.RawValue("q", 0), context.RawValue("d", 0)
    while spent.value < options.seconds:
        with tempfile.TemporaryDirectory() as folder:
            worker, first = context.Process(target=work, args=(options, folder, case, findings, spent)), case.value
            worker.start()
            worker.join()
        if worker.exitcode:
            findings.value += 1
            spent.value += 10
            announce(options, case.value, f"a crash or a hang, with the status {worker.exitcode}")
        if options.case or case.value == first:
            break
    print(f"{options.target}: {case.value - before:,} executions in {spent.value:.0f} s, {findings.value} findings")
    return int(findings.value > 0)


if __name__ == "__main__":
    sys.exit(main())
