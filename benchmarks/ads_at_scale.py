"""The display-ad workload: beside VW from a file, then streamed from its generator at full size."""

import shlex
import sys
from pathlib import Path

from benchmarks import ads
from benchmarks.data import SCALE, WORK
from benchmarks.measure import OUR_MODEL, Cost, compare, header, our_result, ours, process, race, row, vw_loss, vw_train

CROSSES = [part for cross in ads.CROSSES for part in ("--cross", cross)]
ONLINE = ("--solver", "online")
CAP_KILOBYTES = 2 * 10**9 // 1024


def written(rows: int, seed: int) -> Path:
    if not (path := WORK / f"ads-{rows}-{seed}.vw").exists():
        with path.open("wb") as file:
            file.writelines(ads.text(rows, seed))
    return path


def loss() -> float:
    return float(our_result("eval", OUR_MODEL, written(500_000, 2))["log_loss"])


def streamed(rows: int, *options: object, cap: object = "unlimited") -> Cost:
    """The generator shares the cores. `ulimit -d` caps a process's own memory, but not the page cache."""
    generate = shlex.join([sys.executable, "-m", "benchmarks.ads", str(rows), "1"])
    command = (sys.executable, "-m", "hashlearn", "train", "-", "--format", "vw", *CROSSES, *options, "--quiet")
    train = shlex.join(map(str, (*command, "-o", OUR_MODEL)))
    return process("bash", "-c", f"exec < <({generate}); ulimit -d {cap}; exec {train}")()


def show(work: str, rows: int, cost: Cost) -> None:
    row(f"{work}, {rows / 1e6:g}M rows", cost, f"{rows * ads.FEATURES / cost.seconds / 1e6:.0f}M", f"{loss():.4f}")


if __name__ == "__main__":
    small, medium, large, huge = (int(millions * 1e6 * SCALE) for millions in (2, 10, 50, 200))
    for options in ONLINE, ("--workers", 2), (*ONLINE, "--workers", 2):
        ours("train", written(500_000, 2), *CROSSES, *options, "--passes", 1)()
    header("Display ads")
    data = written(medium, 1)
    costs = race(
        vw_train(data, "-q", "up", "-q", "ua", "-q", "pa"), ours("train", data, *CROSSES, *ONLINE, "-o", OUR_MODEL)
    )
    compare(f"online, {medium / 1e6:g}M rows", "VW", *costs, vw_loss(written(500_000, 2)), loss())

    header("Display ads at scale", "work", "cost", "features/s, counted once", "held-out log loss")
    for rows in small, huge:
        show("online, streamed", rows, streamed(rows, *ONLINE))
    for name, options in ("online", ONLINE), ("hybrid", ()):
        for workers in 1, 2:
            run = ours("train", written(small, 1), *CROSSES, *options, "--workers", workers, "-o", OUR_MODEL)
            show(f"{name}, `--workers {workers}`", small, run())
    show("hybrid, streamed, under a cap of 2 GB", large, streamed(large, cap=CAP_KILOBYTES))
