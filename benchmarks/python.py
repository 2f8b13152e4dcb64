"""The estimators and `predict_one`, within one process."""

import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import pandas as pd
import vowpalwabbit
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline

import hashlearn
from benchmarks import matrices
from benchmarks.data import PUBLIC, SCALE, clicks, has_public_data, spelled
from benchmarks.measure import OUR_MODEL, VW_MODEL, Cost, Timed, call, compare, header, race, vw_train

warnings.simplefilter("ignore", ConvergenceWarning)


def contest(work: str, peer: str, theirs: Callable[[], Any], mine: Callable[[], Any]) -> None:
    mine()
    compare(work, peer, *race(call(theirs), call(mine)))


def one_pass(shuffle: bool = True) -> Any:
    return SGDClassifier(loss="log_loss", max_iter=1, tol=None, shuffle=shuffle)


def fitting() -> None:
    X, y = matrices.frame("medium")

    def hashed() -> Any:
        tokens = zip(*((name + "=" + X[name].astype(str).fillna("")).tolist() for name in X), strict=True)
        return FeatureHasher(2**24, input_type="string").transform(tokens)

    online = hashlearn.Classifier(solver="online")
    peer = "`FeatureHasher`, one pass of `SGDClassifier`"
    contest(
        f"online `fit` on a frame, {spelled('medium')}",
        peer,
        lambda: one_pass().fit(hashed(), y),
        lambda: online.fit(X, y),
    )
    matrix, _ = matrices.one_hot("medium")
    for shuffle in True, False:
        peer = f"one pass of `SGDClassifier({'' if shuffle else 'shuffle=False'})`"
        work = f"online `fit` on a CSR matrix, {spelled('medium')}"
        contest(work, peer, lambda: one_pass(shuffle).fit(matrix, y), lambda: online.fit(matrix, y))  # noqa: B023


def serving() -> None:
    X, y = matrices.frame("test")
    X["i14"] = X["i1"]  # forty fields
    hashlearn.Classifier(solver="online").fit(X, y).save(OUR_MODEL)
    vw_train(clicks("test"))()
    model, workspace = hashlearn.load(OUR_MODEL), vowpalwabbit.Workspace(f"-i {VW_MODEL} -t --quiet")
    rows = X[:20_000].convert_dtypes().to_dict("records")
    counts, categories = ([name for name in X if name[0] == letter] for letter in "ic")

    def with_vw(row: dict[str, Any]) -> Any:
        numbers = " ".join([f"{name}:{row[name]}" for name in counts if row[name] is not None])
        return workspace.predict(f"|i {numbers} |c {' '.join([row[name] for name in categories])}")

    def median(score: Callable[[Any], Any]) -> Timed:
        def seconds(row: Any) -> float:
            began = time.perf_counter()
            score(row)
            return time.perf_counter() - began

        return lambda: Cost(statistics.median(map(seconds, rows)))

    compare(
        "`predict_one`, 40 fields, median",
        "VW's binding, with building its line",
        *race(median(with_vw), median(model.predict_one)),
    )


def text() -> None:
    train, test = (pd.read_csv(PUBLIC / "20news" / f"{part}.csv.gz") for part in ("train", "test"))
    documents, labels = train["text"].tolist(), train["label"].tolist()
    many = documents * max(round(200e6 * SCALE / sum(map(len, documents))), 1)
    work = f"`Hasher` on 20news, repeated to {sum(map(len, many)) / 1e6:.0f} MB"
    contest(
        work,
        "`HashingVectorizer`",
        lambda: HashingVectorizer().transform(many),
        lambda: hashlearn.Hasher().fit_transform(many),
    )

    # With less than this C, the peer is quicker but falls further short of our accuracy.
    peer, mine = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=100)), hashlearn.Classifier()
    mine.fit(documents, labels)
    costs = race(*(call(lambda each=each: each.fit(documents, labels)) for each in (peer, mine)))
    scores = (each.score(test["text"].tolist(), test["label"].tolist()) for each in (peer, mine))
    compare("20news, from raw text to a model; accuracy", "`TfidfVectorizer`, `LogisticRegression`", *costs, *scores)


header("From Python")
fitting()
serving()
if has_public_data():
    text()
