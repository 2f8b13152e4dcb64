"""`hashlearn vw` against VW, on the very same command lines."""

import csv
import gzip
import itertools
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.data import PUBLIC, ROWS, SCALE, WORK, clicks, has_public_data, spelled
from benchmarks.measure import OUR_MODEL, VW_MODEL, compare, header, ours, race, vw

LOGISTIC = ("--loss_function", "logistic")


def first_clicks(rows: int) -> Path:
    path = WORK / f"clicks-first-{rows}.vw"
    if not path.exists():
        with clicks("large").open("rb") as lines, path.open("wb") as file:
            file.writelines(itertools.islice(lines, rows))
    return path


def news(part: str, size: float) -> Path:
    """20news as lower-case words, repeated to at least this many bytes."""
    csv.field_size_limit(1 << 30)
    with gzip.open(PUBLIC / "20news" / f"{part}.csv.gz", "rt", newline="") as file:
        posts = [
            (post["label"], " ".join(re.findall("[a-z0-9]+", post["text"].lower()))) for post in csv.DictReader(file)
        ]
    numbers = {label: number for number, label in enumerate(sorted(dict(posts)), 1)}
    text, path = "".join(f"{numbers[label]} | {words}\n" for label, words in posts), WORK / f"20news-{part}.vw"
    with path.open("w") as file:
        file.writelines([text] * (int(size // len(text)) + 1))
    return path


def average_loss(program: list[str], model: Path, test: Path, *flags: object) -> float:
    command = [sys.executable, "-m", *program, "-t", "-i", str(model), "-d", str(test), *map(str, flags)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"average loss = (\S+)", log)[0])


def measure(work: str, data: Path, test: Path, loss: tuple[str, ...], *flags: object) -> None:
    def line(data: Path, model: Path) -> tuple[object, ...]:
        return "-d", data, "-b", 24, *loss, *flags, "-f", model

    ours("vw", *line(test, OUR_MODEL))()
    costs = race(vw(*line(data, VW_MODEL)), ours("vw", *line(data, OUR_MODEL)))
    programs = (["vowpalwabbit"], VW_MODEL), (["hashlearn", "vw"], OUR_MODEL)
    compare(work, "VW", *costs, *(average_loss(*each, test, *loss) for each in programs))
    for cache in itertools.chain(*(WORK.glob(f"{each.name}.*cache") for each in (data, test))):
        cache.unlink()


header("`hashlearn vw`, on the same command line")
measure(f"clicks, {spelled('large')}", clicks("large"), clicks("test"), LOGISTIC)
measure(f"`-q cc`, {spelled('medium')}", clicks("medium"), clicks("test"), LOGISTIC, "-q", "cc")
twice = 2 * ROWS["medium"]
measure(
    f"`-c -k --passes 5`, {twice / 1e6:g}M rows",
    first_clicks(twice),
    clicks("test"),
    LOGISTIC,
    "-c",
    "-k",
    "--passes",
    5,
)
if has_public_data():
    training, test = news("train", 200e6 * SCALE), news("test", 0)
    work = f"`--oaa 20`, 20news repeated to {training.stat().st_size / 1e6:.0f} MB; error"
    measure(work, training, test, (), "--oaa", 20)
    measure("the same with the logistic loss", training, test, LOGISTIC, "--oaa", 20)
