"""Held-out quality on public data, with no option but the label."""

import gzip
import random
from pathlib import Path

from benchmarks.data import PUBLIC, WORK, has_public_data
from benchmarks.measure import VW_MODEL, header, our_result, row, vw, vw_loss

TABLES = {
    "adult": ("income", "log_loss"),
    "flight-delays": ("dep_delayed_15min", "log_loss"),
    "bike-sharing": ("cnt", "rmse"),
    "sms-spam": ("label", "log_loss"),
    "20news": ("label", "accuracy"),
}


def both_solvers(metric: str, train: Path, test: Path, *options: str) -> list[str]:
    results = (
        our_result("train", train, "--test", test, "--solver", solver, *options) for solver in ("online", "hybrid")
    )
    return [f"{result[metric]:.4g}" for result in results]


def libsvm_lines(name: str) -> list[list[str]]:
    parts = [path for part in ("train", "test") if (path := PUBLIC / name / f"{part}.svm.gz").exists()]
    lines = [
        [line for line in gzip.decompress(path.read_bytes()).decode().splitlines() if line.strip()] for path in parts
    ]
    if len(lines) == 2:
        return lines
    random.Random(0).shuffle(lines[0])
    return [lines[0][len(lines[0]) // 5 :], lines[0][: len(lines[0]) // 5]]


def against_vw(name: str) -> None:
    train, test = WORK / "train.svm", WORK / "test.svm"
    for path, lines in zip((train, test), libsvm_lines(name), strict=True):
        path.write_text("\n".join(lines))
        split = (line.partition(" ") for line in lines)
        path.with_suffix(".vw").write_text("".join(f"{1 if float(y) > 0 else -1} | {x}\n" for y, _, x in split))
    vw("-d", train.with_suffix(".vw"), "--loss_function", "logistic", "-f", VW_MODEL)()
    row(name, "log loss", f"{vw_loss(test.with_suffix('.vw')):.4g}", *both_solvers("log_loss", train, test))


if has_public_data():
    header("Accuracy, untuned", "data", "metric", "VW", "online", "hybrid")
    for name in "a9a", "w8a", "ipinyou":
        against_vw(name)
    for name, (label, metric) in TABLES.items():
        files = (PUBLIC / name / f"{part}.csv.gz" for part in ("train", "test"))
        row(name, metric.replace("_", " "), "", *both_solvers(metric, *files, "--label", label))
