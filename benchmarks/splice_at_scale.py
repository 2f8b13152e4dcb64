"""The splice-site workload on synthetic sequences. Given ROWS and SEED, it writes them to standard output instead."""

import shlex
import sys
from pathlib import Path
from typing import BinaryIO

from benchmarks.data import SCALE, WORK
from benchmarks.measure import OUR_MODEL, Cost, header, our_result, ours, process, row
from hashlearn.synthetic.splice_sites import CSV_HEADER, as_csv_text, splice_sites

COLUMNS = ("--label", "label", "--dna", "sequence")
ONLINE = ("--solver", "online")
FEATURES = 3370  # in the average row
TARGET_ERROR = 0.009  # calling every site false gives 0.03
FULL_SIZE = 50_000_000


def generate(rows: int, seed: int, file: BinaryIO) -> None:
    file.write(CSV_HEADER)
    file.writelines(map(as_csv_text, splice_sites(rows, seed)))


def written(rows: int, seed: int) -> Path:
    if not (path := WORK / f"sites-{rows}-{seed}.csv").exists():
        with path.open("wb") as file:
            generate(rows, seed, file)
    return path


def streamed(rows: int, *options: object) -> Cost:
    """The generator shares the cores."""
    source = shlex.join([sys.executable, "-m", "benchmarks.splice_at_scale", str(rows), "1"])
    command = (sys.executable, "-m", "hashlearn", "train", "-", "--format", "csv", *COLUMNS, *options, "--quiet")
    return process("bash", "-c", f"exec < <({source}); exec {shlex.join(map(str, (*command, '-o', OUR_MODEL)))}")()


def show(work: str, rows: int, cost: Cost) -> float:
    """Returns the test error."""
    found = our_result("eval", OUR_MODEL, written(500_000, 2))
    quality = f"{1 - found['accuracy']:.3%}", f"{found['log_loss']:.4f}", f"{found['average_precision']:.4f}"
    row(f"{work}, {rows:,} rows", cost, f"{rows * FEATURES / cost.seconds / 1e6:.0f}M", *quality)
    return float(1 - found["accuracy"])


def main() -> None:
    small, medium, large = (int(rows * SCALE) for rows in (200_000, 1_000_000, 5_000_000))
    for options in ONLINE, ("--tol", 0.1):  # to compile
        ours("train", written(10_000, 1), *COLUMNS, *options, "--workers", 2)()
    measures = "cost", "features/s, counted once", "test error", "log loss", "average precision"
    header("Synthetic splice sites at scale", "work", *measures)
    online, reached = {}, []
    for rows in large // 100, large // 50, large // 25, large // 10, medium, large:
        online[rows] = streamed(rows, *ONLINE)
        if show("online, streamed", rows, online[rows]) <= TARGET_ERROR:
            reached.append(rows)
    for name, options in ("online", ONLINE), ("hybrid", ()):
        for workers in 1, 2:
            run = ours("train", written(small, 1), *COLUMNS, *options, "--workers", workers, "-o", OUR_MODEL)
            show(f"{name}, `--workers {workers}`", small, run())
    show("hybrid, streamed", medium, streamed(medium))

    per_row = (online[large].seconds - online[medium].seconds) / (large - medium)
    minutes = (online[large].seconds + per_row * (FULL_SIZE - large)) / 60
    row(f"*projected, not measured:* online, {FULL_SIZE:,} rows", f"*{minutes:.0f} min*", *[""] * 4)
    when = f"{online[reached[0]].seconds:.3g} s, on {reached[0]:,} rows" if reached else "not reached"
    print(f"\nTime to a test error of {TARGET_ERROR:.2%}, online: {when}.")


if __name__ == "__main__":
    if sys.argv[1:]:
        generate(int(sys.argv[1]), int(sys.argv[2]), sys.stdout.buffer)
    else:
        main()
