"""Timing us and a peer in turn, and printing the result as a row of a Markdown table."""

import compileall
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import hashlearn
from benchmarks.data import WORK, clicks

REPEATS = int(os.environ.get("BENCHMARK_REPEATS", "3"))
OUR_MODEL, VW_MODEL = WORK / "model.hl", WORK / "model.vw"

compileall.compile_dir(Path(hashlearn.__file__).parent, quiet=1)  # as pip does for the peers


class Cost(NamedTuple):
    seconds: float
    megabytes: float = math.nan

    def __str__(self) -> str:
        time = f"{self.seconds:.3g} s" if self.seconds > 1e-3 else f"{self.seconds * 1e6:.3g} µs"
        return time + ("" if math.isnan(self.megabytes) else f", {self.megabytes:,.0f} MB")


Timed = Callable[[], Cost]


def process(*command: object, **environment: str) -> Timed:
    def run() -> Cost:
        for path in command:  # into the page cache
            if isinstance(path, Path) and path.is_file():
                with path.open("rb", buffering=0) as file:
                    while file.read(1 << 20):
                        pass
        began = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | environment)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        if status:
            sys.exit(f"failed: {command}")
        return Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)

    return run


def ours(*arguments: object, **environment: str) -> Timed:
    return process(sys.executable, "-m", "hashlearn", *arguments, "--quiet", **environment)


def vw(*arguments: object) -> Timed:
    return process(sys.executable, "-m", "vowpalwabbit", "--quiet", *arguments)


def vw_train(data: Path, *arguments: object) -> Timed:
    return vw("-d", data, "-b", 24, "--loss_function", "logistic", "-f", VW_MODEL, *arguments)


def call(function: Callable[[], object]) -> Timed:
    def run() -> Cost:
        began = time.perf_counter()
        function()
        return Cost(time.perf_counter() - began)

    return run


def race(*runners: Timed, repeats: int = REPEATS) -> list[Cost]:
    """The median costs of running them in turn. Run ours once beforehand, so that its kernels are compiled."""
    rounds = [[runner() for runner in runners] for _ in range(repeats)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def our_result(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "hashlearn", *map(str, arguments), "--json", "--quiet"]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def our_loss(model: Path = OUR_MODEL, suffix: str = "vw") -> float:
    return float(our_result("eval", model, clicks("test", suffix))["log_loss"])


def vw_loss(test: Path | None = None) -> float:
    test, margins = test or clicks("test"), WORK / "margins.txt"
    vw("-t", "-i", VW_MODEL, "-d", test, "-r", margins)()
    with test.open() as lines, margins.open() as scores:
        pairs = zip(lines, scores, strict=True)
        return statistics.fmean(math.log1p(math.exp(-float(line.split()[0]) * float(score))) for line, score in pairs)


def header(title: str, *columns: str) -> None:
    columns = columns or ("work", "peer", "peer's cost", "ours", "ratio", "quality: peer, ours")
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(work: str, peer: str, theirs: Cost, mine: Cost, *quality: float) -> None:
    row(
        work,
        peer,
        theirs,
        mine,
        f"**{theirs.seconds / mine.seconds:.1f}x**",
        ", ".join(f"{each:.4f}" for each in quality),
    )
