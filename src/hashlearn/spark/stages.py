"""Training in two Spark stages.

Ordinary tasks first cache their shards and learn online, so Spark can retry and duplicate them; a task that waited for
the others would switch its speculation off. Their results go into Spark's block store. A barrier stage then joins the
tree. Spark never retries that one, so the driver does, from the last checkpoint.
"""

import json
import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel, TaskContext

from hashlearn.cache.shelf import scratch_folder
from hashlearn.cluster.communicator import Communicator
from hashlearn.cluster.coordinator import Coordinator
from hashlearn.cluster.link import Link, Membership
from hashlearn.cluster.wire import LOOPBACK, SECRET_VARIABLE, Address, secret_from_environment
from hashlearn.errors import ClusterError, InputError
from hashlearn.jobs.hybrid.checkpoint import read_checkpoint
from hashlearn.jobs.job import Job, Trained
from hashlearn.read.data import Files
from hashlearn.read.shares import NoRows, share_of
from hashlearn.spark.batches import ArrowBatches
from hashlearn.workers.opening import Opening, refuse_for_workers
from hashlearn.workers.shard import as_bytes, from_bytes
from hashlearn.workers.working import naming_true_lines, new_shard, working_on

_TRIES = 3
_CHUNK_BYTES = 1 << 20
_EXECUTORS_SECONDS = 3  # for those of a new application to register
_OUR_ERROR = re.compile(r"^hashlearn\.errors\.InputError: (.*)", re.MULTILINE)
_LOST_BLOCK = "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND"


@dataclass(frozen=True)
class Tasks:
    """What the driver sends to the executors."""

    job: Job  # for a DataFrame, its data has no batches yet
    opening: Opening
    shards: int
    columns: list[str]  # their true names; `mapInArrow` gets them numbered, because it trips over dots

    def learn_alone(self, batches: Iterator[Any]) -> Iterator[Any]:
        shard, whole = _partition(), self.job.data
        if isinstance(whole, ArrowBatches):
            named = (pa.RecordBatch.from_arrays(batch.columns, self.columns) for batch in batches)
            job = replace(self.job, data=replace(whole, batches=named, name=f"partition {shard}"))
        else:
            job = replace(self.job, data=share_of(whole, shard, self.shards))
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
            with naming_true_lines(whole), closing(new_shard(job, self.opening)) as work:
                work.learn_alone(None, moves_to=Path(folder))
            for path in sorted(Path(folder).iterdir()):
                with path.open("rb") as file:
                    while chunk := file.read(_CHUNK_BYTES):
                        yield pa.record_batch({"file": [path.name], "chunk": [chunk]})

    def meet(
        self, batches: Iterator[Any], coordinator: Address, secret: bytes | None, checkpoint: Any
    ) -> Iterator[Any]:
        def finish(cluster: Communicator) -> None:
            model, report = mended(work.meet(cluster))
            if cluster.rank == 0:
                link.deposit("report", json.dumps(report).encode())
                link.deposit("model", as_bytes(model))

        job = replace(self.job, data=NoRows(self.job.data.name, self.job.data.reading))
        with (
            Link(Membership(coordinator, _partition(), self.shards, secret or secret_from_environment()), {}) as link,
            naming_true_lines(self.job.data) as mended,
            working_on(job, self.opening, link, lambda model: link.deposit("checkpoint", as_bytes(model))) as work,
        ):
            with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
                for batch in batches:
                    for name, chunk in zip(batch["file"].to_pylist(), batch["chunk"], strict=True):
                        with Path(folder, name).open("ab") as file:
                            file.write(chunk.as_buffer())
                work.restore(Path(folder))
            work.newest = from_bytes(checkpoint.value) if checkpoint and link.shard == 0 else None
            link.together(finish)
        yield from ()


def _partition() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


def train_on_spark(spark: Any, job: Job, frame: Any | None) -> Trained:
    """`job.data` is files that every executor can see, or else the first rows of `frame`."""
    refuse_for_workers(job, "Spark")
    if job.data.may_stall:
        raise InputError("on Spark, the data must be a DataFrame or files")
    partitions = None if frame is None else max(frame.rdd.getNumPartitions(), 1)
    shards = _shards(spark, job.settings.workers, partitions)
    if frame is None:
        frame = spark.range(shards, numPartitions=shards)
    else:  # joining partitions needs no shuffle
        frame = frame.coalesce(shards) if frame.rdd.getNumPartitions() >= shards else frame.repartition(shards)
    opening, threads = Opening.of(job), job.settings.threads or int(spark.conf.get("spark.task.cpus", "1"))
    data = job.data if isinstance(job.data, Files) else replace(job.data, batches=())  # type: ignore[type-var]
    sent = Job(data, replace(job.settings, threads=threads, workers=None))
    tasks, numbered = Tasks(sent, opening, shards, frame.columns), frame.toDF(*map(str, range(len(frame.columns))))
    model, report = _Driver(spark, job.checkpoint, job.deadline).run(tasks, numbered)
    return Trained(model, report | {"workers": shards})


def _shards(spark: Any, asked: int | None, partitions: int | None) -> int:
    context = spark.sparkContext
    if context.getConf().get("spark.dynamicAllocation.enabled", "").lower() == "true":
        raise InputError("all workers must run at once, which Spark refuses under spark.dynamicAllocation.enabled")
    scheduler, patience = context._jsc.sc(), time.monotonic() + _EXECUTORS_SECONDS * (not _is_local(context))
    context.parallelize([], 1)._jrdd.count()  # waits for a first executor
    while (slots := scheduler.maxNumConcurrentTasks(scheduler.resourceProfileManager().resourceProfileFromId(0))) < (
        asked or 1
    ):
        if time.monotonic() >= patience:
            raise InputError(f"workers={asked} must all run at once, but Spark has slots for only {slots} tasks")
        time.sleep(0.1)
    return int(asked or min(slots, partitions or slots))


def _is_local(context: Any) -> bool:
    return bool(context._jsc.sc().isLocal())


class _Driver:
    def __init__(self, spark: Any, checkpoint: Path | None, deadline: float | None) -> None:
        self._context, self._path, self._deadline = spark.sparkContext, checkpoint, deadline
        earlier = read_checkpoint(checkpoint)
        self._kept = {} if earlier is None else {"checkpoint": as_bytes(earlier)}

    def run(self, tasks: Tasks, frame: Any) -> Trained:
        learned, cause = None, ""
        try:
            for _ in range(_TRIES):
                if learned is None or _LOST_BLOCK in cause:
                    _release(learned)
                    stage = frame.mapInArrow(tasks.learn_alone, "file string, chunk binary")
                    learned = stage.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY)
                if not (cause := self._meet(tasks, learned)):
                    return Trained(from_bytes(self._kept["model"]), json.loads(self._kept["report"]))
        except Exception as error:
            if ours := _OUR_ERROR.search(str(error)):
                raise InputError(ours[1]) from None
            raise
        finally:
            _release(learned)
        raise ClusterError(f"the workers' stage failed {_TRIES} times, at last because {cause}")

    def _meet(self, tasks: Tasks, learned: Any) -> str:
        """Returns why it failed, if it did."""
        # A secret of the user's own stays in the environment; ours travels with the task, as private as Spark's RPC.
        secret = None if os.environ.get(SECRET_VARIABLE) else secrets.token_bytes(32)
        settings = self._context.getConf()
        host = LOOPBACK if _is_local(self._context) else settings.get("spark.driver.host")
        bind = Address(host if _is_local(self._context) else settings.get("spark.driver.bindAddress", host), 0)
        checkpoint = self._context.broadcast(self._kept["checkpoint"]) if "checkpoint" in self._kept else None
        with closing(Coordinator(bind, secret or secret_from_environment(), self._deadline, keep=self._keep)) as server:
            address = Address(host, server.address.port)
            stage = learned.mapInArrow(
                lambda each: tasks.meet(each, address, secret, checkpoint), "x int", barrier=True
            )
            try:
                stage.collect()
            except Exception as error:
                if _OUR_ERROR.search(str(error)):
                    raise
                return str(error)
        return ""

    def _keep(self, name: str, file: bytes) -> None:
        self._kept[name] = file
        if name == "checkpoint" and self._path:
            from_bytes(file).save(self._path)


def _release(learned: Any) -> None:
    """Spark would keep the blocks until the driver's next garbage collection."""
    if learned is not None:
        learned._jdf.logicalPlan().rdd().unpersist(False)
