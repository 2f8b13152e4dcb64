"""The online solver on VW text, and start-up."""

import sys
import tempfile

from benchmarks.data import WORK, clicks, spelled
from benchmarks.measure import (
    OUR_MODEL,
    VW_MODEL,
    Cost,
    compare,
    header,
    our_loss,
    ours,
    process,
    race,
    row,
    vw,
    vw_loss,
    vw_train,
)

ONLINE = ("--solver", "online", "-o", OUR_MODEL)
RACING_MODEL = WORK / "racing.hl"


def first_run_ever() -> Cost:
    with tempfile.TemporaryDirectory() as empty:
        return ours("train", clicks("tiny"), *ONLINE, NUMBA_CACHE_DIR=empty)()


for warm_up in (), ("--cross", "c:c"):
    ours("train", clicks("test"), *ONLINE, *warm_up)()
    ours("predict", OUR_MODEL, clicks("test"), "-o", WORK / "predictions.csv")()

header("Online, from VW text")
for size in "medium", "large":
    costs = race(vw_train(clicks(size)), ours("train", clicks(size), *ONLINE))
    compare(f"train, {spelled(size)}", "VW", *costs, vw_loss(), our_loss())

costs = race(
    vw("-t", "-i", VW_MODEL, "-d", clicks("large"), "-p", WORK / "predictions.txt"),
    ours("predict", OUR_MODEL, clicks("large"), "-o", WORK / "predictions.csv"),
)
compare(f"predict to a file, {spelled('large')}", "VW", *costs)

peer, serial, racing = race(
    vw_train(clicks("medium"), "-q", "cc"),
    ours("train", clicks("medium"), *ONLINE, "--cross", "c:c"),
    ours("train", clicks("medium"), "--solver", "online", "-o", RACING_MODEL, "--cross", "c:c", "--hogwild"),
)
peer_loss = vw_loss()
compare(f"train with `--cross c:c`, {spelled('medium')}", "VW `-q cc`", peer, serial, peer_loss, our_loss())
compare("the same with `--hogwild`", "VW `-q cc`", peer, racing, peer_loss, our_loss(RACING_MODEL))

header("Start-up", "work", "ours")
ours("train", clicks("tiny"), "-o", OUR_MODEL)()
runs = {
    "100 rows, online": ours("train", clicks("tiny"), *ONLINE),
    "100 rows, hybrid": ours("train", clicks("tiny"), "-o", OUR_MODEL),
    "100 rows, online, with nothing compiled yet": first_run_ever,
    "`--help`": process(sys.executable, "-m", "hashlearn", "--help"),
}
for work, cost in zip(runs, race(*runs.values()), strict=True):
    row(work, cost)
