"""Acceptor sites of C. elegans. The peers read the very same features from files, whose writing is not counted."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.compute import binary_join, binary_join_element_wise

import hashlearn
from benchmarks.data import PUBLIC, WORK, has_public_data
from benchmarks.measure import OUR_MODEL, Cost, compare, header, our_result, ours, process, race, row, vw
from hashlearn.jobs.scoring import evaluate
from hashlearn.read.data import Files
from hashlearn.settings import Reading

TRAIN, TEST = (PUBLIC / "splice" / f"{part}.csv.gz" for part in ("train", "test"))
LEARN = ("train", TRAIN, "--label", "label", "--dna", "sequence", "-o", OUR_MODEL)
BITS, TARGET = 24, 0.90
# The quickest settings that were found to reach the target.
VW = ("-b", BITS, "--loss_function", "logistic", "--adaptive", "-l", 0.25)
LIBLINEAR = ("-s", 3, "-c", 3, "-e", 1, "-B", 1, "-q")
ONLINE = ("--solver", "online")


def write_out(path: Path) -> None:
    """As libsvm text. Indices start from 1."""
    hasher = hashlearn.Hasher(bits=BITS, dna="sequence").fit(pd.read_csv(TRAIN, usecols=["sequence"], nrows=1000))
    with path.open("wb") as file:
        for part in pd.read_csv(TRAIN, chunksize=1000):
            X, y = hasher.transform(part[["sequence"]]), part["label"]
            values = pa.array(X.data).dictionary_encode()
            spelled = pa.array([f"{value:.3g}" for value in values.dictionary.to_pylist()]).take(values.indices)
            pairs = binary_join_element_wise(pa.array(X.indices + 1).cast("string"), spelled, ":")
            lines = binary_join(pa.ListArray.from_arrays(X.indptr, pairs), " ").cast("binary").to_pylist()
            file.writelines(b"%d %s\n" % pair for pair in zip(y, lines, strict=True))


def precision_of(weights: Any) -> float:
    """`weights` goes by our indices, so it can stand in for those of our model, and the test rows need no writing."""
    model = hashlearn.load(OUR_MODEL)
    model.table[:, 0] = np.pad(weights, (0, 2**BITS - len(weights)))
    return float(evaluate(model, Files([TEST], Reading()))["average_precision"])


def with_liblinear(written: Path) -> tuple[Cost, float]:
    model = written.with_name("liblinear")
    cost = process("liblinear-train", *LIBLINEAR, written, model)()
    return cost, precision_of(pd.read_csv(model, skiprows=6, header=None)[0].to_numpy()[:-1])


def with_vw(written: Path) -> tuple[Cost, float]:
    text, model = written.with_name("train.vw"), written.with_name("model.vw")
    with written.open("rb") as lines, text.open("wb") as file:
        file.writelines(line.replace(b" ", b" | ", 1) for line in lines)
    written.unlink()
    cost = vw("-d", text, *VW, "-f", model)()
    return cost, precision_of(hashlearn.load(model).table[1 : 2**BITS, 0])


def our_precision() -> float:
    return float(our_result("eval", OUR_MODEL, TEST)["average_precision"])


def main() -> None:
    # Ours come first, because a child's peak memory starts from its parent's.
    header("Splice sites, 100,000 sequences", "settings", "cost", "test average precision")
    found = {}
    for options in ONLINE, ():
        ours(*LEARN, *options)()
        found[options] = (*race(ours(*LEARN, *options)), our_precision())
        row(
            f"`{' '.join(map(str, options))}`" if options else "defaults", found[options][0], f"{found[options][1]:.4f}"
        )

    peers = {}
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        write_out(written := Path(folder, "train.svm"))
        if shutil.which("liblinear-train"):
            peers["LIBLINEAR's SVM"] = with_liblinear(written)
        else:
            print("\nLeft out: LIBLINEAR; install liblinear-tools.", file=sys.stderr)
        peers["VW"] = with_vw(written)
    header(f"Splice sites: the time to an average precision of {TARGET:.2f}")
    cost, precision = found[ONLINE]
    for peer, (their_cost, their_precision) in peers.items():
        compare("one untuned online pass", peer, their_cost, cost, their_precision, precision)


if __name__ == "__main__" and has_public_data():
    main()
