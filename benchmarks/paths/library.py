"""The estimators and models, within one process, against scikit-learn and VW's binding."""

import functools
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import vowpalwabbit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Perceptron, PoissonRegressor, Ridge, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import hashlearn
from benchmarks.measure import Timed, call
from benchmarks.paths import inputs
from benchmarks.paths.case import Case, Side

_HELD_OUT = 1000


def _frame(shape: str, rows: int) -> tuple[Any, Any]:
    X = inputs.table_of(shape, rows).to_pandas()
    return X, X.pop("y").to_numpy()


def _texts(shape: str, rows: int) -> tuple[Any, Any]:
    X, y = _frame(shape, rows)
    return X["text"].tolist(), y


def _dicts(rows: int) -> tuple[Any, Any]:
    X, y = _frame("clicks", rows)
    return X.fillna(0).to_dict("records"), y


DATA: dict[str, Callable[[int], tuple[Any, Any]]] = {
    "CSR": inputs.one_hot,
    "CSR, 10 classes": functools.partial(inputs.one_hot, classes=10),
    "CSR, 1,000 classes": functools.partial(inputs.one_hot, classes=1000),
    **{f"{columns:,} columns": functools.partial(inputs.dense, columns=columns) for columns in (2, 50, 5000)},
    "frame": functools.partial(_frame, "clicks"),
    "dicts": _dicts,
    "text": functools.partial(_texts, "text"),
    "foreign text": functools.partial(_texts, "foreign text"),
}


@functools.lru_cache(6)
def _split(data: str, rows: int) -> tuple[Any, Any, Any, Any]:
    X, y = DATA[data](rows + _HELD_OUT)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def fit(name: str, data: str, estimator: Any) -> Side:
    def prepare(rows: int) -> Timed:
        X, y, *_ = _split(data, rows)
        return call(lambda: estimator.fit(X, y))

    return Side(f"{name}.fit, {data}", prepare, lambda rows: estimator.score(*_split(data, rows)[2:]))


def in_batches(name: str, data: str, estimator: Any, method: str, size: int) -> Side:
    """`size` 0 is all the rows at once."""

    def prepare(rows: int) -> Timed:
        X, y, *_ = _split(data, rows)
        estimator.fit(X[:1000], y[:1000])
        cuts = [slice(first, first + (size or rows)) for first in range(0, rows, size or rows)]
        batches = [(X[cut], y[cut]) if method == "partial_fit" else (X[cut],) for cut in cuts]
        work = getattr(estimator, method)
        return call(lambda: [work(*batch) for batch in batches])

    return Side(f"{name}.{method}, {data}" + f", by {size}" * bool(size), prepare)


def _one_by_one(form: str, rows: int) -> tuple[Any, list[Any], list[str]]:
    """What to fit on, the rows for `predict_one`, and the same for VW."""
    if form == "VW text":
        lines = (path := inputs.file("clicks", rows, "vw")).read_text().splitlines()
        return (path,), lines, lines
    X, y, *_ = _split(form, rows)
    if form == "text":
        return (X, y), X, [f"| {text}" for text in X]
    dicts = [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in X]
    return (X, y), dicts, dicts


def predict_one(form: str) -> Case:
    def mine(rows: int) -> Timed:
        training, singles, _ = _one_by_one(form, rows)
        model = hashlearn.Classifier(solver="online").fit(*training).model_
        return call(lambda: list(map(model.predict_one, singles)))

    def theirs(rows: int) -> Timed:
        workspace, singles = vowpalwabbit.Workspace("-b 24 -t --quiet"), _one_by_one(form, rows)[2]
        if form == "CSR":
            return call(
                lambda: [workspace.predict("| " + " ".join([f"{k}:{v}" for k, v in row.items()])) for row in singles]
            )
        return call(lambda: list(map(workspace.predict, singles)))

    return Case(Side(f"predict_one, {form}", mine), Side(f"VW's binding, {form}", theirs), None)


def keeping(name: str, estimator: Any, save_and_load: Callable[[Any, Any], Any]) -> Side:
    def prepare(rows: int) -> Timed:
        X, y, *_ = _split("text", rows)
        estimator.fit(X, y)
        return call(lambda: save_and_load(estimator, X[0]))

    return Side(f"{name}, and one prediction", prepare)


def _saved(estimator: Any, text: str) -> Any:
    estimator.save(inputs.FOLDER / "model.hl")
    return hashlearn.load(inputs.FOLDER / "model.hl").predict_one(text)


def _pickled(estimator: Any, text: str) -> Any:
    (inputs.FOLDER / "model.pickle").write_bytes(pickle.dumps(estimator))
    return pickle.loads((inputs.FOLDER / "model.pickle").read_bytes()).predict([text])


def online(**options: Any) -> Any:
    return hashlearn.Classifier(solver="online", **options)


def sgd() -> Any:
    return SGDClassifier(loss="log_loss", max_iter=1, tol=None)


def encoded(estimator: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include=np.number)
    return make_pipeline(make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore")), estimator)


def cases() -> Iterator[Case]:
    def fits(data: str, name: str, mine: Any, peer_name: str, peer: Any, *sizes: Any) -> Case:
        return Case(fit(name, data, mine), fit(peer_name, data, peer), *sizes)

    for data, *sizes in (
        ("CSR", 1_000_000),
        ("CSR, 10 classes", 200_000),
        ("CSR, 1,000 classes", 10_000, 100),
        ("2 columns", 2_000_000),
        ("50 columns", 500_000),
        ("5,000 columns", 5000, 100),
    ):
        yield fits(data, "online", online(), "SGDClassifier", sgd(), *sizes)
    for data, *sizes in (
        ("CSR", 500_000),
        ("CSR, 10 classes", 30_000),
        ("2 columns", 2_000_000),
        ("50 columns", 500_000),
        ("5,000 columns", 5000, 100),
    ):
        yield fits(data, "Classifier", hashlearn.Classifier(), "LogisticRegression", LogisticRegression(), *sizes)
    for data, front, *sizes in (
        ("dicts", FeatureHasher(), 50_000),
        ("text", HashingVectorizer(), 20_000),
        ("foreign text", HashingVectorizer(), 400, 20),
    ):
        yield fits(data, "online", online(), "hashing, SGDClassifier", make_pipeline(front, sgd()), *sizes)
    yield fits("frame", "online", online(), "one-hot, SGDClassifier", encoded(sgd()), 100_000)
    peer = encoded(LogisticRegression())
    yield fits("frame", "Classifier", hashlearn.Classifier(), "one-hot, LogisticRegression", peer, 50_000)
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression())
    yield fits("text", "Classifier", hashlearn.Classifier(), "tf-idf, LogisticRegression", peer, 20_000)
    yield fits("CSR", "hinge", hashlearn.Classifier(loss="hinge"), "LinearSVC", LinearSVC(), 100_000)
    yield fits("CSR", "Perceptron", hashlearn.Perceptron(passes=1), "sklearn Perceptron", Perceptron(max_iter=1), 10**6)
    for data in "CSR", "50 columns":
        yield fits(data, "Regressor", hashlearn.Regressor(), "Ridge", Ridge(), 300_000)
    peer = PoissonRegressor(alpha=1e-4)
    yield fits("CSR", "Poisson", hashlearn.Regressor(loss="poisson"), "PoissonRegressor", peer, 300_000)
    peer = SGDRegressor(max_iter=1, tol=None)
    yield fits("CSR", "online Regressor", hashlearn.Regressor(solver="online"), "SGDRegressor", peer, 1_000_000)
    yield fits("50 columns", "KernelClassifier", hashlearn.KernelClassifier(), "SVC", SVC(), 10_000)
    yield fits(
        "50 columns", "KernelRegressor", hashlearn.KernelRegressor(), "KernelRidge", KernelRidge(kernel="rbf"), 5000
    )

    for data in "50 columns", "frame":
        mine = GridSearchCV(hashlearn.Classifier(), {"l2": [0.1, 1, 10]})
        peer = GridSearchCV(LogisticRegression(), {"C": [0.1, 1, 10]})
        if data == "frame":
            peer = GridSearchCV(encoded(LogisticRegression()), {"logisticregression__C": [0.1, 1, 10]})
        yield fits(data, "grid search", mine, "grid search of LogisticRegression", peer, None, 150)

    for data, method, size, large in (
        ("CSR", "partial_fit", 1, None),
        ("CSR", "partial_fit", 100, 100_000),
        ("50 columns", "partial_fit", 100, 100_000),
        ("CSR", "predict_proba", 1, None),
        ("50 columns", "predict_proba", 100, 100_000),
        ("CSR", "predict_proba", 0, 1_000_000),
        ("50 columns", "predict", 0, 500_000),
        ("CSR, 10 classes", "predict", 0, 200_000),
    ):
        mine, peer = (
            in_batches("online", data, online(), method, size),
            in_batches("SGDClassifier", data, sgd(), method, size),
        )
        yield Case(mine, peer, large)
    for data, peer, size in ("frame", encoded(sgd()), 10), ("text", make_pipeline(HashingVectorizer(), sgd()), 10):
        mine = in_batches("online", data, online(), "predict", size)
        yield Case(mine, in_batches("SGDClassifier", data, peer, "predict", size), None)
    yield Case(in_batches("online", "frame", online(), "partial_fit", 10), None, None)
    yield from map(predict_one, ("text", "VW text", "CSR"))
    peer = keeping("hashing, SGDClassifier: pickle", make_pipeline(HashingVectorizer(), sgd()), _pickled)
    yield Case(keeping("save, load", online(), _saved), peer, 20_000)
    yield Case(keeping("pickle", online(), _pickled), peer, 20_000)
