"""`python -m benchmarks [GROUP...]` prints the tables of `docs/performance.md`. Run nothing else meanwhile."""

import argparse
import os
import subprocess
import sys

GROUPS = (
    "online",
    "latency",
    "ads_at_scale",
    "tables",
    "python",
    "perceptron",
    "kernels",
    "splice",
    "splice_at_scale",
    "hybrid",
    "optimum",
    "accuracy",
    "curves",
    "inspecting",
    "vw_command",
    "paths",
    "cluster",
    "scaling",
    "spark",
    "chart",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; default: all")
parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.groups) - set(GROUPS):
    parser.error(f"there is no group {unknown.pop()}")

# Each runs in a process of its own, because a child's peak memory starts from its parent's.
environment = os.environ | {"BENCHMARK_SCALE": str(arguments.scale), "BENCHMARK_REPEATS": str(arguments.repeats)}
for module in ("data", *(arguments.groups or GROUPS)):
    subprocess.run([sys.executable, "-m", f"benchmarks.{module}"], env=environment, check=True)
