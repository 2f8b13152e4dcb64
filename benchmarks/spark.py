"""On Spark with every core, beside MLlib's FeatureHasher and LogisticRegression. One run; MLlib takes minutes."""

import os
import sys
import time
import warnings
from typing import Any

from pyarrow import parquet
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import FeatureHasher, SQLTransformer
from pyspark.ml.functions import vector_to_array
from pyspark.sql import SparkSession, functions

from benchmarks.data import SCALE, WORK, clicks
from benchmarks.measure import Cost, compare, header
from hashlearn.parallel import available_threads
from hashlearn.spark import Classifier
from hashlearn.synthetic import click_log

ROWS, FOLDER = int(2_000_000 * SCALE), WORK / f"spark-{SCALE:g}"
LABEL = "click"


def write_parts() -> None:
    FOLDER.mkdir()
    for part in range(8):
        tables = list(map(click_log.as_table, click_log.clicks(ROWS // 8, seed=10 + part)))
        with parquet.ParquetWriter(FOLDER / f"{part}.parquet", tables[0].schema) as writer:
            for table in tables:
                writer.write_table(table)


def mllib(frame: Any) -> Any:
    """Counts become logarithms, and the penalty is one that suits them, as a careful user's would."""
    counts = [name for name, kind in frame.dtypes if kind != "string" and name != LABEL]
    words = [name for name, kind in frame.dtypes if kind == "string"]
    logarithms = ", ".join(f"log1p({name}) AS log_{name}" for name in counts)
    stages = [
        SQLTransformer(statement=f"SELECT *, {logarithms} FROM __THIS__"),
        FeatureHasher(inputCols=[*words, *(f"log_{name}" for name in counts)], outputCol="x", numFeatures=1 << 24),
        LogisticRegression(featuresCol="x", labelCol=LABEL, maxIter=20, regParam=20 / ROWS, standardization=False),
    ]
    return Pipeline(stages=stages).fit(frame)


def timed(fit: Any, test: Any) -> tuple[Cost, float]:
    began, model = time.perf_counter(), fit()
    cost = Cost(time.perf_counter() - began)
    right = vector_to_array("probability")[functions.col(LABEL).cast("int")]
    return cost, float(model.transform(test).agg(-functions.avg(functions.log(right))).first()[0])


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    if not FOLDER.exists():
        write_parts()
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.driver.host": "127.0.0.1"}
    settings |= {"spark.driver.memory": "14g", "spark.driver.maxResultSize": "4g"}
    spark = SparkSession.builder.master(f"local[{available_threads()}]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    frame, test = spark.read.parquet(str(FOLDER)), spark.read.parquet(str(clicks("test", "parquet")))
    Classifier(labelCol=LABEL).fit(test)  # compiles, and warms the JVM for both
    found = {
        name: timed(lambda source=source: Classifier(labelCol=LABEL).fit(source), test)
        for name, source in (("a DataFrame", frame), ("paths", FOLDER))
    }
    print(found, file=sys.stderr, flush=True)
    theirs, their_loss = timed(lambda: mllib(frame), test)
    header("Spark")
    for name, (cost, loss) in found.items():
        compare(f"fit {ROWS / 1e6:g}M rows from {name}", "MLlib, 20 iterations", theirs, cost, their_loss, loss)
