"""How time falls with more cores: threads, local workers and MPI ranks."""

import sys

from benchmarks.cluster import MPIEXEC
from benchmarks.data import clicks, spelled
from benchmarks.measure import OUR_MODEL, Timed, header, ours, process, race, row
from hashlearn.parallel import available_threads

COUNTS = sorted({min(count, available_threads()) for count in (1, 4, 16, 64)})
ONLINE = ("--solver", "online")


def train(size: str, count: int, *options: object, suffix: str = "vw") -> Timed:
    label = () if suffix == "vw" else ("--label", "click")
    return ours("train", clicks(size, suffix), *label, *options, "--threads", count, "-o", OUR_MODEL)


def ranks(size: str, count: int) -> Timed:
    command = (sys.executable, "-m", "hashlearn", "train", clicks(size), "--mpi", "--threads", 1, "--quiet")
    return process(MPIEXEC, "-n", count, *command, "-o", OUR_MODEL, UCX_TLS="self,sm")


WORK = {
    "online, threads": lambda size, count: train(size, count, *ONLINE),
    "predict, threads": lambda size, count: ours("predict", OUR_MODEL, clicks(size), "--threads", count),
    "online from CSV, threads": lambda size, count: train(size, count, *ONLINE, suffix="csv"),
    "online from Parquet, threads": lambda size, count: train(size, count, *ONLINE, suffix="parquet"),
    "online, --hogwild threads": lambda size, count: train(size, count, *ONLINE, "--hogwild"),
    "online, workers": lambda size, count: train(size, 1, *ONLINE, "--workers", count),
    "hybrid, threads": train,
    "hybrid, workers": lambda size, count: train(size, 1, "--workers", count),
    "hybrid, MPI ranks": ranks,
}

if __name__ == "__main__":
    header(f"Scaling, in seconds for {spelled('large')}", "work", *map(str, COUNTS))
    for name, timed in WORK.items():
        timed("test", COUNTS[-1])()
        counts = COUNTS if name.endswith(", threads") else COUNTS[1:]  # with one, the others are the same
        seconds = [f"{cost.seconds:.3g}" for cost in race(*(timed("large", count) for count in counts))]
        row(name, *[""] * (len(COUNTS) - len(counts)), *seconds)
