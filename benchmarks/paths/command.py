"""The command, as whole processes, against VW on the same rows in its own format."""

import sys
from collections.abc import Iterator

from benchmarks.measure import Timed, ours, process, vw
from benchmarks.paths.case import Case, Side
from benchmarks.paths.inputs import FOLDER, PACKERS, file, small_files

MODEL, VW_MODEL, OUTPUT = FOLDER / "model.hl", FOLDER / "model.vw", FOLDER / "output.csv"
LOGISTIC = "--loss_function logistic"
ROWS = 500_000


def _label(suffix: str) -> tuple[str, ...]:
    return () if "vw" in suffix or "svm" in suffix else ("--label", "y")


def train(shape: str, suffix: str, options: str = "--solver online") -> Side:
    def prepare(rows: int) -> Timed:
        return ours("train", file(shape, rows, suffix), *_label(suffix), *options.split(), "-o", MODEL)

    return Side(f"train {shape}.{suffix} {options}".strip(), prepare)


def vw_train(shape: str, suffix: str = "vw", options: str = LOGISTIC) -> Side:
    def prepare(rows: int) -> Timed:
        return vw("-d", file(shape, rows, suffix), "-b", 24, *options.split(), "-f", VW_MODEL)

    return Side(f"VW {shape}.{suffix} {options}", prepare)


def vw_unpacking(packing: str) -> Side:
    def prepare(rows: int) -> Timed:
        pipeline = f'{PACKERS[packing]} -dc "$0" | "$1" -m vowpalwabbit --quiet -b 24 {LOGISTIC} -f "$2" -d /dev/stdin'
        return process("sh", "-c", pipeline, file("clicks", rows, f"vw.{packing}"), sys.executable, VW_MODEL)

    return Side(f"{PACKERS[packing]} piped to VW", prepare)


def use(command: str, shape: str, suffix: str, *options: object) -> Side:
    def prepare(rows: int) -> Timed:
        train(shape, suffix, "--solver online" + " --task multiclass" * ("classes" in shape)).prepare(rows)()
        return ours(command, MODEL, file(shape, rows, suffix), *options)

    return Side(f"{command} {shape}.{suffix}", prepare)


def vw_use(shape: str, training: str, *options: object) -> Side:
    def prepare(rows: int) -> Timed:
        vw_train(shape, options=training).prepare(rows)()
        return vw("-t", "-i", VW_MODEL, "-d", file(shape, rows, "vw"), *options)

    return Side(f"VW -t {shape} {options[0] if options else ''}", prepare)


def folder(suffix: str) -> Side:
    def prepare(rows: int) -> Timed:
        return ours("train", small_files(rows, suffix), *_label(suffix), "--solver", "online", "-o", MODEL)

    return Side(f"train files of 20 rows, {suffix}", prepare)


def vw_folder(rows: int) -> Timed:
    pipeline = f'cat "$0"/* | "$1" -m vowpalwabbit --quiet -b 24 {LOGISTIC} -f "$2" -d /dev/stdin'
    return process("sh", "-c", pipeline, small_files(rows, "vw"), sys.executable, VW_MODEL)


def cases() -> Iterator[Case]:
    for suffix in "vw", "csv", "tsv", "parquet", "jsonl":
        yield Case(train("clicks", suffix), vw_train("clicks"), 2 * ROWS)
    yield Case(train("ids", "svm"), vw_train("ids", "svm.vw"), 2 * ROWS)
    yield Case(train("clicks", "vw.gz"), vw_train("clicks", "vw.gz"), ROWS)
    for packing, rows in ("zst", ROWS), ("bz2", ROWS // 5), ("xz", ROWS // 5):
        yield Case(train("clicks", f"vw.{packing}"), vw_unpacking(packing), rows)
    for suffix in "vw", "csv":
        yield Case(folder(suffix), Side("cat piped to VW", vw_folder), 200_000)

    for loss in "hinge", "squared", "quantile", "poisson":
        suffix = "vw" if loss == "hinge" else "counts.vw"
        peer = vw_train("clicks", suffix, f"--loss_function {loss}" + " -l 0.01" * (loss == "poisson"))
        yield Case(train("clicks", suffix, f"--solver online --loss {loss}"), peer, 2 * ROWS)
    for update, theirs in ("adagrad", "--adaptive"), ("sgd", "--sgd"), ("ftrl", "--ftrl"), ("perceptron", "--sgd"):
        peer = vw_train("clicks", "vw", f"{LOGISTIC} {theirs}")
        yield Case(train("clicks", "vw", f"--solver online --update {update}"), peer, 2 * ROWS)
    crossed = train("clicks", "vw", "--solver online --cross i:c")
    yield Case(crossed, vw_train("clicks", "vw", f"{LOGISTIC} -q ic"), ROWS)
    yield Case(train("clicks", "csv", ""), None, ROWS)

    for shape, rows, small in (
        ("2 columns", 4 * ROWS, 1000),
        ("5,000 columns", 5000, 100),
        ("long rows", 400, 10),
        ("text", 2 * ROWS, 1000),
        ("foreign text", 8000, 100),
    ):
        for suffix in "vw", "csv":
            yield Case(train(shape, suffix), vw_train(shape), rows, small)
    yield Case(train("5,000 columns", "parquet"), vw_train("5,000 columns"), 5000, 100)
    paired = train("text", "csv", "--solver online --ngrams 2")
    yield Case(paired, vw_train("text", "vw", f"{LOGISTIC} --ngram 2"), 300_000)
    for classes, rows in (10, ROWS), (1000, 20_000):
        shape, one_against_all = f"{classes:,} classes", f"--oaa {classes} {LOGISTIC} --probabilities"
        learning = train(shape, "vw", "--solver online --task multiclass")
        yield Case(learning, vw_train(shape, "vw", one_against_all), rows)
        peer = vw_use(shape, one_against_all, "-p", OUTPUT, "--probabilities", *LOGISTIC.split())
        yield Case(use("predict", shape, "vw", "-o", OUTPUT), peer, rows)

    for suffix in "vw", "csv":
        yield Case(use("predict", "clicks", suffix, "-o", OUTPUT), vw_use("clicks", LOGISTIC, "-p", OUTPUT), 2 * ROWS)
    yield Case(use("eval", "clicks", "vw"), vw_use("clicks", LOGISTIC), 2 * ROWS)
    yield Case(use("inspect", "clicks", "vw"), vw_use("clicks", LOGISTIC, "--invert_hash", OUTPUT), ROWS // 5)
