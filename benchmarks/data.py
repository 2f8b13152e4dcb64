"""The benchmarks' files. Running this module makes the synthetic ones."""

import os
from pathlib import Path

SCALE = float(os.environ.get("BENCHMARK_SCALE", "1"))
WORK = Path(os.environ.get("BENCHMARK_FOLDER", Path(__file__).parent / "work"))
PUBLIC = Path(os.environ.get("HASHLEARN_DATA", Path(__file__).parents[2] / "shared" / "data"))

ROWS = {"large": int(10_000_000 * SCALE), "medium": int(1_000_000 * SCALE), "test": 200_000, "tiny": 100}


def clicks(size: str, suffix: str = "vw") -> Path:
    return WORK / f"clicks-{size}-{ROWS[size]}.{suffix}"


def spelled(size: str) -> str:
    return f"{ROWS[size] / 1e6:g}M rows"


def has_public_data() -> bool:
    if not PUBLIC.is_dir():
        print("\nLeft out: the public data sets are absent; set HASHLEARN_DATA to their folder.")
    return PUBLIC.is_dir()


def _generate(size: str) -> None:
    from pyarrow import csv, parquet

    from hashlearn.atomic import replacing
    from hashlearn.synthetic import click_log

    schema = click_log.as_table(next(click_log.clicks(1, 0))).schema
    with (
        replacing(clicks(size)) as text,
        csv.CSVWriter(clicks(size, "csv"), schema, write_options=csv.WriteOptions(quoting_style="none")) as as_csv,
        parquet.ParquetWriter(clicks(size, "parquet"), schema) as as_parquet,
    ):
        for batch in click_log.clicks(ROWS[size], seed=2 if size == "test" else 1):
            text.write(click_log.as_vw_text(batch))
            for writer in as_csv, as_parquet:
                writer.write_table(click_log.as_table(batch))


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    for size in ROWS:
        if not clicks(size).exists():
            _generate(size)
