"""Spark's speculation on a standalone cluster of three loopback hosts: a task that stalls for a minute is overtaken."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow
import pyspark
from pyarrow import parquet
from pyspark.sql import SparkSession

import hashlearn
from hashlearn.spark import Classifier
from hashlearn.synthetic import click_log

HOME, MASTER, STALL_SECONDS = Path(pyspark.__file__).parent, "spark://127.0.0.1:17077", 60
OPTIONS = {"l2": 5, "tol": 1e-9, "bits": 20}
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.executor.cores": "1",
    "spark.executor.memory": "600m",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.cores.max": "3",
    "spark.speculation": "true",
    "spark.speculation.quantile": "0.5",
    "spark.speculation.multiplier": "1.5",
}


def daemon(stack: ExitStack, host: str, role: str, *arguments: str) -> None:
    command = [HOME / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", host, "--webui-port", "0"]
    environment = os.environ | {"SPARK_LOCAL_IP": host, "SPARK_LOCAL_HOSTNAME": host}
    process = subprocess.Popen([*command, *arguments], env=environment, stderr=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.terminate)


def main(stack: ExitStack, folder: Path) -> None:
    os.environ |= {"SPARK_HOME": str(HOME), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    os.environ |= {"SPARK_DAEMON_MEMORY": "256m", "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false"}
    daemon(stack, "127.0.0.1", "master.Master", "--port", MASTER.rpartition(":")[2])
    for host in "127.0.0.2", "127.0.0.3", "127.0.0.4":
        daemon(stack, host, "worker.Worker", "--cores", "1", "--memory", "1g", "--work-dir", str(folder / host), MASTER)
    (data := folder / "clicks").mkdir()
    for part in range(3):
        table = pyarrow.concat_tables(map(click_log.as_table, click_log.clicks(30_000, part)))
        parquet.write_table(table, data / f"{part}.parquet")
    alone = hashlearn.Classifier(**OPTIONS).fit(data, "click").report_["objective"]

    spark = SparkSession.builder.master(MASTER).config(map=SETTINGS).getOrCreate()
    stack.callback(spark.stop)
    spark.sparkContext.setLogLevel("OFF")
    frame, attempts = spark.read.parquet(str(data)), folder / "attempts"
    attempts.mkdir()

    def stalling(batches: Iterator[Any]) -> Iterator[Any]:
        task = pyspark.TaskContext.get()
        if task.partitionId() == 2:
            (attempts / f"attempt {task.attemptNumber()} on {os.environ['SPARK_LOCAL_IP']}").touch()
            time.sleep(STALL_SECONDS * (task.attemptNumber() == 0))
        yield from batches

    for title, source in (
        ("warming up", frame),
        ("healthy", frame),
        ("stalling", frame.mapInArrow(stalling, frame.schema)),
    ):
        began = time.monotonic()
        objective = Classifier(labelCol="click", workers=3, **OPTIONS).fit(source).report["objective"]
        seconds = time.monotonic() - began
        print(f"{title}: {seconds:.1f} s; the objective is {objective:.3f}, and {alone:.3f} on one machine")
    print("copies of the stalling task:", ", ".join(sorted(path.name for path in attempts.iterdir())))
    assert seconds < STALL_SECONDS and len(list(attempts.iterdir())) > 1 and abs(objective / alone - 1) < 1e-5


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
