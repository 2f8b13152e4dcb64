"""A real Spark, in local mode."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

import hashlearn
from hashlearn.jobs.progress import Progress
from hashlearn.spark import Classifier, Model, Regressor, stages

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet"),
]

EXACT = {"l2": 2, "tol": 1e-9, "bits": 18}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[7,2]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture
def clicks(spark, job):
    return spark.createDataFrame(pd.read_csv("clicks.csv"))


@pytest.mark.parametrize("count", [1, 2, 4, 7])
def test_spark_reaches_the_objective_of_one_machine(job, clicks, count):
    source = "clicks.csv" if count == 4 else clicks
    report = Classifier(labelCol="click", workers=count, **EXACT).fit(source).report
    assert (report["objective"], report["rows"], report["workers"]) == (job[1], 3000, count)


def test_one_online_pass_needs_no_cache_to_move_between_the_stages(job, clicks):
    online = Classifier(labelCol="click", solver="online", bits=18, workers=2).fit(clicks)
    assert online.report["rows"] == clicks.count() and online.report["log_loss"] < 0.69


def test_a_pipeline_scores_as_the_ordinary_model_does_and_survives_saving(cli, clicks, tmp_path):
    fitted = Pipeline(stages=[Classifier(labelCol="click", crosses=["site:hour"], workers=2)]).fit(clicks)
    fitted.stages[0].save("m.hl")
    fitted.write().save(str(tmp_path / "pipeline"))
    expected = cli.predictions("m.hl", "clicks.csv")
    for model in PipelineModel.load(str(tmp_path / "pipeline")), Model.load("m.hl"):
        scored = model.transform(clicks).collect()
        assert [row.prediction for row in scored] == [row["prediction"] for row in expected]
        probabilities = [float(row["probability"]) for row in expected]
        np.testing.assert_allclose([row.probability[1] for row in scored], probabilities, atol=1e-6)
    scored = fitted.transform(clicks).selectExpr("rawPrediction", "double(click = 'yes') as label")
    assert BinaryClassificationEvaluator().evaluate(scored) == pytest.approx(
        cli.json("eval", "m.hl", "clicks.csv")["auc"], abs=1e-3
    )


def test_vectors_weights_and_an_empty_partition(spark):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 6)) * (random.random((400, 6)) < 0.4)  # Spark stores some rows sparse, some dense
    table = pd.DataFrame(X, columns=list("abcdef")).assign(label=X @ np.arange(6) + random.normal(size=400))
    table = table.assign(w=random.random(400), row=range(400))
    frame = VectorAssembler(inputCols=list("abcdef"), outputCol="features").transform(spark.createDataFrame(table))
    frame = frame.repartition(3, frame.row < 100)
    model = Regressor(featuresCol="features", weightCol="w", workers=3, **EXACT).fit(frame)
    alone = hashlearn.Regressor(**EXACT).fit(X, table["label"], table["w"])
    predicted = [row.prediction for row in model.transform(frame).sort("row").collect()]
    np.testing.assert_allclose(predicted, alone.predict(X), atol=1e-3)
    with pytest.raises(hashlearn.InputError, match="'features' holds vectors"):
        Regressor().fit(frame)


def test_too_few_slots_and_a_bad_row_are_clear_errors(clicks):
    with pytest.raises(hashlearn.InputError, match="workers=8 must all run at once, but Spark has slots for only 7"):
        Classifier(labelCol="click", workers=8).fit(clicks)
    with Path("clicks.csv").open("a") as file:
        file.write("yes,u1,s1,0.5\n" * 170_000 + "yes,u1,s1,0.5,surplus\n")
    with pytest.raises(hashlearn.InputError, match=r"clicks\.csv, line 173002: the row has 5 cells"):
        Classifier(labelCol="click", workers=2).fit("clicks.csv")


def test_a_task_that_dies_in_either_stage_is_retried(job, clicks, tmp_path, monkeypatch):
    class Deadly(Progress):
        """Kills the second shard's process, once in each stage."""

        name, steps = "", 0

        def stage(self, name, size):
            self.name, self.steps = name, 0

        def tell(self, message):
            (tmp_path / "told").write_text(message)

        def advance(self, size, rows, note=""):
            from pyspark import TaskContext

            self.steps += 1
            is_due = (self.name, self.steps) in (("reading", 1), ("L-BFGS", 8)) and not (tmp_path / self.name).exists()
            if is_due and TaskContext.get().partitionId() == 1:
                (tmp_path / self.name).touch()
                os.kill(os.getpid(), signal.SIGKILL)

    plain = stages.Job
    monkeypatch.setattr(stages, "Job", lambda *given: plain(*given, progress=Deadly()))
    report = Classifier(labelCol="click", workers=2, **EXACT).fit(clicks).report
    assert report["objective"] == job[1]
    assert (tmp_path / "reading").exists() and (tmp_path / "L-BFGS").exists()
    assert "Continuing from pass" in (tmp_path / "told").read_text()


def test_ignore_reaches_into_structs_and_a_misspelt_name_is_an_error(clicks):
    frame = clicks.selectExpr("click", "site", "user as user_id", "named_struct('hour', hour, 'id', user) as visit")
    learner = Classifier(labelCol="click", solver="online", bits=18, workers=1)
    for ignore in ["user_id", "visit.id"], ["*id"]:
        assert set(learner.setParams(ignore=ignore).fit(frame).model.plan.encoder.names) == {"site", "visit.hour"}
    with pytest.raises(hashlearn.InputError, match="usr_id"):
        learner.setParams(ignore=["usr_id"]).fit(frame)


def test_names_may_hold_a_dot(clicks):
    frame = clicks.selectExpr("string(int(click = 'yes')) as `ad.click`", "site as `ad.site`")
    model = Classifier(labelCol="ad.click", solver="online", bits=18, workers=1).fit(frame)
    assert model.transform(frame).first().prediction in ("0", "1")


def test_scoring_overwrites_no_column_that_differs_only_in_case(clicks):
    model = Model(hashlearn.Classifier(bits=18).fit("clicks.csv", "click").model_)
    with pytest.raises(hashlearn.InputError, match="already has a column 'Probability'"):
        model.transform(clicks.withColumn("Probability", clicks.hour))
