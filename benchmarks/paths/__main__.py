"""`python -m benchmarks.paths [WORD...]` times the cases whose names hold any of the words, or else all."""

import argparse
import json
import math
import sys
import warnings

from benchmarks.data import SCALE
from benchmarks.measure import REPEATS, Cost, header, race, row
from benchmarks.paths import command, library
from benchmarks.paths.case import Case, Side
from benchmarks.paths.inputs import FOLDER

MOST_GROWTH = 12  # in time, for ten times the rows
PEERS = FOLDER / "peers.json"

parser = argparse.ArgumentParser(prog="python -m benchmarks.paths", description=__doc__)
parser.add_argument("words", nargs="*", metavar="WORD")
parser.add_argument("--reuse", action="store_true", help="take the peers' figures from earlier runs, while tuning")
arguments = parser.parse_args()
warnings.simplefilter("ignore")
FOLDER.mkdir(parents=True, exist_ok=True)
peers = json.loads(PEERS.read_text()) if arguments.reuse and PEERS.exists() else {}


def measured(side: Side, rows: int, *, warm: bool = False) -> tuple[float, float]:
    """Seconds and quality. What is very quick is timed more often."""
    run = side.prepare(rows)
    costs = race(run, repeats=1 if warm else REPEATS)
    if warm or costs[0].seconds < 0.1:
        costs = race(run, repeats=5 if costs[0].seconds < 0.1 else REPEATS)
    return costs[0].seconds, side.quality(rows) if side.quality else math.nan


def of_peer(side: Side | None, rows: int) -> tuple[float, float]:
    if side is None:
        return math.nan, math.nan
    if (key := f"{side.name} {rows}") not in peers:
        peers[key] = measured(side, rows)
        PEERS.write_text(json.dumps(peers))
    return peers[key]


def timings(case: Case) -> tuple[float, float, list[str]]:
    """The ratio at the largest size, the growth in time from a tenth of it, and the cells of the table."""
    sizes = [case.small] if case.large is None else [case.small, int(case.large * SCALE)]
    cells, growth = [], math.nan
    for rows in sizes:
        mine, quality = measured(case.ours, rows, warm=rows == case.small)
        theirs, their_quality = of_peer(case.peer, rows)
        cells += [f"{rows:,}", str(Cost(mine)), f"{theirs / mine:.2f}x" if case.peer else ""]
    if case.large is not None:
        growth = mine / measured(case.ours, rows // 10)[0]
    cells += ["", "", "", ""] if case.large is None else [f"{growth:.1f}"]
    cells += ["" if math.isnan(quality) else f"{their_quality:.3f}, {quality:.3f}"]
    print(case.ours.name, *cells, sep="  ", file=sys.stderr, flush=True)
    return (
        theirs / mine if case.peer else math.inf,
        growth,
        [case.ours.name, case.peer.name if case.peer else "", *cells],
    )


cases = [*command.cases(), *library.cases()]
results = sorted(timings(each) for each in cases if any(word in each.ours.name for word in arguments.words or [""]))
sizes = ("rows", "ours", "ratio") * 2
header("Every path, slowest first", "work", "peer", *sizes, "time for 10x the rows", "held-out score: peer, ours")
for *_, cells in results:
    row(*cells)
if steep := [cells[0] for _, growth, cells in results if growth > MOST_GROWTH]:
    print(f"\nTen times the rows took over {MOST_GROWTH} times as long: {'; '.join(steep)}.")
