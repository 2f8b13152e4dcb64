import gzip
import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cluster_tools import EXACT, MPIEXEC, assert_same_weights, click_table
from sklearn.datasets import make_classification

import hashlearn

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("count", [1, 2, 4, 7])
def test_the_tree_reaches_the_objective_of_one_machine(cluster, job, count):
    arguments, objective = job
    cluster.coordinate("-o", "kept.hl")
    workers = [cluster.work(f"{shard}/{count}", *arguments, "-o", f"{shard}.hl") for shard in range(count)]
    assert [(each.report["objective"]) for each in workers] == [objective] * count
    assert cluster.coordinator.status == 0
    assert_same_weights(["kept.hl", *(f"{shard}.hl" for shard in range(count))])


@pytest.mark.parametrize("count", [1, 2, 4, 7])
def test_mpi_reaches_the_objective_of_one_machine(cli, cluster, job, count):
    arguments, objective = job
    command = (sys.executable, "-m", "hashlearn", "train", *arguments, "--mpi", "--json", "--test", "clicks.csv")
    each_rank = [part for rank in range(count) for part in (":", "-n", 1, *command, "-o", f"{rank}.hl")]
    report = cluster.start(*MPIEXEC, *each_rank[1:]).report
    assert (report["objective"], report["rows"], report["workers"]) == (objective, 3000, count)
    assert_same_weights([f"{rank}.hl" for rank in range(count)])
    alone = cli.json("eval", "0.hl", "clicks.csv")
    assert {name: report[name] for name in alone} == pytest.approx(alone, rel=1e-9)


def reviews(count=600):
    random = np.random.default_rng(0)
    topics = np.sort(random.choice(["art", "law", "sport"], count))
    texts = [
        " ".join(f"{random.choice([topic, 'any'])}{word}" for word in random.zipf(1.5, 8) % 50) for topic in topics
    ]
    return pd.DataFrame({"y": topics, "body": texts, "amount": random.poisson(np.array(list(map(len, topics))))})


@pytest.mark.parametrize(
    "options",
    [
        ("--label", "y", "--text", "body", "--class-weight", "balanced"),
        ("--label", "amount", "--loss", "poisson", "--cross", "y:body", "--categorical", "body", "--l1", 0.5),
    ],
)
def test_workers_share_their_classes_idf_and_weights(cli, options):
    reviews().to_csv("reviews.csv", index=False)
    alone, together = (
        cli.json("train", "reviews.csv", *options, *EXACT, "--workers", n, "-o", f"{n}.hl") for n in (1, 3)
    )
    assert together["objective"] == pytest.approx(alone["objective"], rel=1e-5)
    first, second = hashlearn.load("1.hl").plan, hashlearn.load("3.hl").plan
    assert (first.encoder, first.labelling) == (second.encoder, second.labelling)
    np.testing.assert_equal(first.to_json()[1], second.to_json()[1])


def test_validation_rows_count_even_where_their_features_lie_on_another_shard(cli):
    validation = click_table("b.csv", 200, seed=1)
    job = ("train", click_table("a.csv", 400), "--label", "click", "--validate", validation, "--test", validation)
    report = cli.json(*job, "--workers", 3, "--l2", 0.1)
    assert report["validation_log_loss"] == pytest.approx(report["log_loss"], rel=1e-5)


@pytest.mark.parametrize("memory", [1 << 27, 1000])
def test_an_empty_shard_and_a_class_that_the_sample_never_shows(cli, monkeypatch, memory):
    monkeypatch.setattr("hashlearn.jobs.caching.MEMORY", memory)  # on disk, the first shard has to be read again
    monkeypatch.setattr("hashlearn.cache.batches.BATCH_WORK", 10_000)
    lines = [f"{1 + row % 2} |x f{row % 2}_{row % 7}\n" for row in range(70_000)]
    Path("first.vw.gz").write_bytes(gzip.compress("".join(lines).encode()))
    Path("last.vw.gz").write_bytes(gzip.compress(b"3 |x late\n" * 50))
    job = ("train", "first.vw.gz", "last.vw.gz", "--task", "multiclass", "--bits", 16)
    alone, together = (cli.json(*job, *EXACT, "--workers", count) for count in (1, 3))
    assert (together["objective"], together["classes"]) == (pytest.approx(alone["objective"], rel=1e-5), list("123"))
    online = cli.json(*job, "--solver", "online", "--workers", 3, "-o", "m.hl")
    assert (online["rows"], online["classes"]) == (70_050, list("123"))
    late, never = map(hashlearn.load("m.hl").predict_one, ("|x late", "|x never"))
    assert late["3"] > 2 * never["3"]


def test_the_penalty_is_chosen_together_and_as_well_as_alone(cli):
    job = ("train", click_table("a.csv", 8000), "--label", "click", "--test", click_table("b.csv", seed=1))
    alone, together = (cli.json(*job, "--workers", count) for count in (1, 3))
    assert together["log_loss"] == pytest.approx(alone["log_loss"], rel=5e-3)


def test_online_passes_average_by_confidence(cli):
    lines = [f"{1 if row % 3 else -1} |x common u{row % 40} part{row // 500}\n" for row in range(1000)]
    for shard, part in enumerate((lines[:500], lines[500:])):
        Path(f"{shard}.vw.gz").write_bytes(gzip.compress("".join(part).encode()))
    online = ("--solver", "online", "--update", "adagrad", "--rate", 0.3, "--bits", 12)
    for shard in 0, 1:
        cli("train", f"{shard}.vw.gz", *online, "-o", f"{shard}.hl")
    one = cli.json("train", "0.vw.gz", "1.vw.gz", *online, "--workers", 2, "-o", "both.hl", "--test", "0.vw.gz")
    weights, squares, _ = np.array([hashlearn.load(f"{shard}.hl").state().table for shard in (0, 1)]).T.swapaxes(1, 2)
    expected = (weights * squares).sum(axis=0) / np.maximum(squares.sum(axis=0), 1e-30)
    np.testing.assert_allclose(hashlearn.load("both.hl").state().table[:, 0], expected, atol=1e-6)

    further = ("--workers", 2, "--passes", 3, "--validate", "1.vw.gz", "-o", "more.hl")
    assert cli.json("train", "0.vw.gz", "1.vw.gz", "--resume", "both.hl", *further)["rows"] == one["rows"] == 1000
    assert hashlearn.load("more.hl").rows in (2000, 3000, 4000)


def test_estimators_take_workers_for_data_in_memory():
    X, y = make_classification(500, 8, random_state=0)
    names = np.array(["ham", "spam"])[y]
    alone, together = (hashlearn.Classifier(l2=1, tol=1e-10, workers=count).fit(X, names) for count in (1, 2))
    np.testing.assert_allclose(together.predict_proba(X), alone.predict_proba(X), atol=1e-3)


def test_workers_that_name_their_own_files_must_share_none(cluster, job):
    (data, *arguments), _ = job
    header, *lines = Path(data).read_text().splitlines(keepends=True)
    for name, part in ("a.csv", lines[:1000]), ("b.csv", lines[1000:]), ("c.csv", []):
        Path(name).write_text(header + "".join(part))
    cluster.coordinate()
    workers = [
        cluster.work(f"{shard}/3", f"{name}.csv", *arguments, "--solver", "lbfgs") for shard, name in enumerate("abc")
    ]
    assert [each.report["rows"] for each in workers] == [3000] * 3
    cluster.coordinate()
    workers = [cluster.work("0/2", "a.csv", *arguments), cluster.work("1/2", "a.csv", "b.csv", *arguments)]
    assert all("only partly the same" in each.error for each in workers)


def test_the_hadoop_recipe_in_imitation(cli, cluster):
    """Hadoop Streaming gives a mapper its rows on standard input, and its number in the environment."""
    (script,) = re.findall(r"```bash\n(#!/bin/sh\n# mapper.sh.*?)```", (DOCS / "clusters.md").read_text(), re.DOTALL)
    Path("mapper.sh").write_text(script)
    Path("secret").write_text("the same for all of one job\n")
    parts = [[f"{label} |x f{row % 9} g{label}{row % 2}\n" for row in range(200)] for label in (-1, 1)]
    cluster.coordinate("-o", "m.hl")
    tasks = []
    for number, part in enumerate([*parts, []]):
        Path(f"part{number}").write_text("".join(part))
        variables = (f"mapreduce_task_partition={number}", "mapreduce_job_maps=3", f"COORDINATOR={cluster.address}")
        with Path(f"part{number}").open() as rows:
            path = f"PATH={Path(sys.executable).parent}:/usr/bin:/bin"
            tasks.append(cluster.start("env", *variables, path, "sh", "mapper.sh", stdin=rows, secret=""))
    assert [each.status for each in (*tasks, cluster.coordinator)] == [0] * 4, tasks[0].said
    assert cli.json("eval", "m.hl", "part0", "part1", "--format", "vw")["accuracy"] == 1


@pytest.mark.parametrize("way", ["tree", "mpi"])
def test_the_manuals_example_of_allreduce(cluster, way):
    (script,) = re.findall(r"```py\n(# mean.py.*?)```", (DOCS / "clusters.md").read_text(), re.DOTALL)
    Path("mean.py").write_text(script)
    if way == "mpi":
        started = [cluster.start(*MPIEXEC, "-n", 3, sys.executable, "mean.py")]
    else:
        cluster.coordinate()
        started = [cluster.start(sys.executable, "mean.py", cluster.address, shard, 3) for shard in range(3)]
    assert [each.status for each in started] == [0] * len(started)
    assert json.loads(started[0].process.stdout.read()) == [1.0, 2.0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--workers", 2, "--mpi"), "--workers does not work with --mpi"),
        (("--shard", "0/2"), "--shard needs --join"),
        (("--join", "127.0.0.1:1", "--shard", "2/2"), "count from 0/N"),
        (("--join", "127.0.0.1", "--shard", "0/2"), "HOST:PORT"),
        (("--workers", 2, "--update", "perceptron"), "--update perceptron does not work with --workers"),
        (("--workers", 2, "--save-every", 5, "-o", "m.hl"), "--save-every does not work with --workers"),
    ],
)
def test_options_that_do_not_fit_are_refused_by_name(cli, monkeypatch, options, cause):
    monkeypatch.setenv("HASHLEARN_SECRET", "s")
    assert cause in cli.error("train", click_table("a.csv", 50), "--label", "click", *options)
