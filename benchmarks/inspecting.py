"""Looking inside a model: the inverted index, the report, exports and the advice on bits."""

import itertools

from benchmarks.data import SCALE, WORK, clicks, spelled
from benchmarks.measure import OUR_MODEL, VW_MODEL, compare, header, our_result, ours, race, row, vw, vw_train

ROWS = int(2_000_000 * SCALE)
DATA, ONLINE = WORK / f"clicks-first-{ROWS}.vw", ("--solver", "online", "-o", OUR_MODEL)


def measure(work: str, *arguments: object) -> None:
    row(work, *race(ours(*arguments)))


if not DATA.exists():
    with clicks("large").open("rb") as source, DATA.with_suffix(".part").open("wb") as part:
        part.writelines(itertools.islice(source, ROWS))
    DATA.with_suffix(".part").rename(DATA)

for suffix, options in ("vw", ()), ("vw", ("--cross", "c:c")), ("csv", ("--label", "click")):
    ours("train", clicks("tiny", suffix), *ONLINE, *options)()
    ours("report", OUR_MODEL, clicks("tiny", suffix), "-o", WORK / "report.html")()
    ours("export", OUR_MODEL, clicks("tiny", suffix), "-o", WORK / "weights.csv")()

header("The inverted index")
ours("train", DATA, *ONLINE)()
vw_train(DATA)()
(peer,) = race(vw("-t", "-i", VW_MODEL, "-d", DATA, "--invert_hash", WORK / "names.txt"), repeats=1)
compare(f"inspect, {ROWS / 1e6:g}M rows", "VW `--invert_hash`", peer, *race(ours("inspect", OUR_MODEL, DATA)))
cost = race(ours("export", OUR_MODEL, DATA, "-o", WORK / "weights.csv"))
compare("export every name and weight", "VW `--invert_hash`", peer, *cost)

header("Looking inside", "work", "ours")
measure("explain the first row", "explain", OUR_MODEL, DATA)
measure(f"report, {ROWS / 1e6:g}M rows", "report", OUR_MODEL, DATA, "-o", WORK / "report.html")
ours("train", clicks("medium", "csv"), *ONLINE, "--label", "click")()
for suffix in "csv", "parquet":
    measure(f"inspect, {spelled('medium')} of {suffix}", "inspect", OUR_MODEL, clicks("medium", suffix))
ours("train", clicks("medium"), *ONLINE, "--cross", "c:c")()
names = our_result("inspect", OUR_MODEL, clicks("medium"))["table_under_these_rows"]["distinct_features"]
measure(f"inspect with `--cross c:c`, {names / 1e6:.0f}M names", "inspect", OUR_MODEL, clicks("medium"))

columns = "bits", "load", "error of the estimate", "advised bits", "held-out log loss", "over four bits more"
header(f"The table's load, {spelled('test')}", *columns)
ours("train", clicks("test"), *ONLINE)()
counted = our_result("inspect", OUR_MODEL, clicks("test"))["table_under_these_rows"]
distinct, advised = counted["distinct_features"], counted["advised_bits"]
losses = {}
for bits in advised + 4, advised, *range(distinct.bit_length() + 1, distinct.bit_length() - 2, -1):
    losses[bits] = our_result("train", clicks("test"), *ONLINE, "--bits", bits, "--test", clicks("medium"))["log_loss"]
    table = our_result("inspect", OUR_MODEL)["table"]
    error = table["distinct_features"] / distinct - 1
    more = f"{losses[bits] / losses[bits + 4] - 1:+.3%}" if bits + 4 in losses else ""
    row(bits, f"{table['load']:.1%}", f"{error:+.2%}", table["advised_bits"], f"{losses[bits]:.5f}", more)
