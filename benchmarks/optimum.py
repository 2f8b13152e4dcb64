"""The time to come within 0.1% of the optimal objective. Each side gets the loosest setting that gets there."""

import warnings
from typing import Any

import numpy as np
from liblinear import liblinearutil as liblinear
from sklearn.exceptions import ConvergenceWarning

import hashlearn
from benchmarks import matrices
from benchmarks.data import spelled
from benchmarks.measure import call, compare, header, race

warnings.simplefilter("ignore", ConvergenceWarning)
SOLVERS = {
    "primal Newton": ("-s 0 -R", (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 1e-4)),
    "dual": ("-s 7", (8, 4, 2, 1, 0.5, 0.2, 0.1)),
}

X, y = matrices.one_hot("medium")
signs = 2.0 * y - 1
problem = liblinear.problem(signs, X, bias=1)  # converting is not counted against the peer


def objective(weights: Any, intercept: float, l2: float) -> float:
    return float(np.logaddexp(0, -signs * (X @ weights + intercept)).sum() + l2 / 2 * weights @ weights)


def fit_ours(l2: float, **stopping: Any) -> Any:
    return hashlearn.Classifier(l2=l2, **stopping).fit(X, y)


def reached_by_ours(l2: float, **stopping: Any) -> float:
    model = fit_ours(l2, **stopping)
    return objective(model.coef_[0], model.intercept_[0], l2)


def reached_by_peer(options: str, l2: float) -> float:
    model = liblinear.train(problem, options)
    weights = np.ctypeslib.as_array(model.w, (X.shape[1] + 1,)) * model.get_labels()[0]
    return objective(weights[:-1], weights[-1], l2)


def contest(l2: float) -> None:
    target = 1.001 * reached_by_ours(l2, tol=1e-7)
    passes = next(passes for passes in range(1, 200) if reached_by_ours(l2, passes=passes) <= target)
    runners = {}
    for name, (solver, tolerances) in SOLVERS.items():
        tried = (f"{solver} -c {1 / l2} -B 1 -e {tolerance} -q" for tolerance in tolerances)
        if options := next((options for options in tried if reached_by_peer(options, l2) <= target), None):
            runners[name] = call(lambda options=options: liblinear.train(problem, options))
    *theirs, mine = race(*runners.values(), call(lambda: fit_ours(l2, passes=passes)))
    cost, name = min(zip(theirs, runners, strict=True))
    compare(f"`l2={l2}`, CSR matrix, {spelled('medium')} ({passes} passes)", f"LIBLINEAR, {name}", cost, mine)


header("To within 0.1% of the optimum")
contest(1)
contest(20)
