"""The online solver on CSV and Parquet, against VW on the same rows in its own format."""

from benchmarks.data import WORK, clicks, spelled
from benchmarks.measure import Timed, compare, header, our_loss, ours, race, vw_loss, vw_train

FORMATS = {"csv": "CSV", "parquet": "Parquet"}


def train(size: str, suffix: str) -> Timed:
    return ours("train", clicks(size, suffix), "--label", "click", "--solver", "online", "-o", WORK / f"{suffix}.hl")


race(*(train("test", suffix) for suffix in FORMATS), repeats=1)
header("Online, from tables")
peer, *costs = race(vw_train(clicks("large")), *(train("large", suffix) for suffix in FORMATS))
for (suffix, name), cost in zip(FORMATS.items(), costs, strict=True):
    loss = our_loss(WORK / f"{suffix}.hl", suffix)
    compare(f"train from {name}, {spelled('large')}", "VW, from its text", peer, cost, vw_loss(), loss)
