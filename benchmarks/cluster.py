"""Workers on one machine: scaling, AllReduce beside MPI, and what a fault costs."""

import os
import secrets
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.data import clicks, spelled
from benchmarks.measure import OUR_MODEL, REPEATS, Cost, compare, header, our_loss, ours, race, row

os.environ["HASHLEARN_SECRET"] = secrets.token_hex()
HASHLEARN = (sys.executable, "-m", "hashlearn")
MPIEXEC = shutil.which("mpiexec.gforker", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
SUMMING = """
import statistics, sys, time
import numpy as np, hashlearn.cluster
with hashlearn.cluster.join(*([sys.argv[2], int(sys.argv[3]), 4] if sys.argv[2:] else [])) as group:
    array, seconds = np.zeros(int(sys.argv[1]), np.float32), []
    for _ in range(15 if len(array) > 2 else 300):
        group.allreduce(np.zeros(1))
        began = time.perf_counter()
        group.allreduce(array)
        seconds.append(time.perf_counter() - began)
    seconds = group.allreduce(np.array(seconds), "max")
    if group.rank == 0:
        print(statistics.median(seconds))
"""


def start(*command: object, **options: Any) -> "subprocess.Popen[str]":
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options)


def coordinator() -> str:
    return str(start(*HASHLEARN, "coordinator", "--quiet").stdout.readline()).strip()


def over_mpi(length: int) -> Cost:
    ranks = start(MPIEXEC, "-n", 4, sys.executable, "-c", SUMMING, length, env=os.environ | OVER_TCP)
    return Cost(float(ranks.communicate()[0]))


def over_the_tree(length: int) -> Cost:
    address = coordinator()
    workers = [start(sys.executable, "-c", SUMMING, length, address, shard) for shard in range(4)]
    return Cost(float("".join(worker.communicate()[0] for worker in workers)))


def worker(address: str, shard: str) -> "subprocess.Popen[str]":
    joining = ("--threads", 1, "--join", address, "--shard", shard)
    return start(*HASHLEARN, "train", clicks("medium"), "-o", OUR_MODEL, *joining, stderr=subprocess.PIPE)


def wait_until_it_says(process: "subprocess.Popen[str]", text: str) -> None:
    next(line for line in process.stderr if text in line)


def with_a_straggler(stalls: bool) -> float:
    """The second shard's first copy stops as its online pass begins, and stays so for longer than the job takes."""
    address, began = coordinator(), time.perf_counter()
    workers = [worker(address, "0/2"), worker(address, "1/2")]
    if stalls:
        wait_until_it_says(workers[1], "learning")
        workers[1].send_signal(signal.SIGSTOP)
        workers.append(worker(address, "1/2"))
    assert workers[0].communicate() and workers[0].returncode == 0
    seconds = time.perf_counter() - began
    for each in workers:
        each.kill()
    return seconds


def until_noticed(fault: signal.Signals) -> float:
    address = start(*HASHLEARN, "coordinator", "--quiet")
    joining = address.stdout.readline().strip()
    *others, victim = (worker(joining, f"{shard}/4") for shard in range(4))
    wait_until_it_says(victim, "L-BFGS")
    victim.send_signal(fault)
    began = time.perf_counter()
    for each in others:
        wait_until_it_says(each, "Shard 3 was lost")
    seconds = time.perf_counter() - began
    for each in *others, victim, address:
        each.kill()
    return seconds


if __name__ == "__main__":
    header("Clusters")
    for solver in "hybrid", "online":
        options = ("--solver", solver, "--threads", 1)
        ours("train", clicks("test"), *options, "--workers", 2)()
        models = [OUR_MODEL.with_stem(f"workers{count}") for count in (1, 2)]
        runs = [ours("train", clicks("large"), *options, "--workers", n + 1, "-o", models[n]) for n in (0, 1)]
        work = f"{solver}, {spelled('large')}, 2 one-thread workers"
        compare(work, "1 of ours", *race(*runs), *map(our_loss, models))
    for size, length in ("64 MB", 1 << 24), ("8 bytes", 2):
        costs = race(lambda n=length: over_mpi(n), lambda n=length: over_the_tree(n))
        compare(f"AllReduce of {size}, 4 workers", "MPICH over TCP", *costs)

    header("Faults", "fault", "cost")
    lost = statistics.median(with_a_straggler(True) - with_a_straggler(False) for _ in range(REPEATS))
    row(f"of 2 shards of {spelled('medium')} in all, one stalls and a duplicate is started", f"{lost:.2g} s lost")
    for name, fault in ("is killed", signal.SIGKILL), ("freezes", signal.SIGSTOP):
        row(f"of 4 workers, one {name}", f"noticed by all in {until_noticed(fault):.2g} s")
