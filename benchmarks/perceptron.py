"""One pass of the perceptron over the click log as a CSR matrix."""

from sklearn.linear_model import Perceptron, SGDClassifier

import hashlearn
from benchmarks import matrices
from benchmarks.data import spelled
from benchmarks.measure import call, compare, header, race

X, y = matrices.one_hot("medium")
held_out = slice(-len(y) // 20, None)
once = {"max_iter": 1, "tol": None}
averaging = {"loss": "perceptron", "learning_rate": "constant", "eta0": 1, "penalty": None, "average": True}
CONTESTS = [
    (False, "`Perceptron`", Perceptron(**once)),
    (False, "`Perceptron(shuffle=False)`", Perceptron(shuffle=False, **once)),
    (True, "`SGDClassifier(loss='perceptron', average=True)`", SGDClassifier(**averaging, **once)),
]

header("The perceptron", "work", "peer", "peer's cost", "ours", "ratio", "held-out accuracy: peer, ours")
for averaged, name, peer in CONTESTS:
    both = peer, hashlearn.Perceptron(averaged=averaged, passes=1)
    scores = [each.fit(X[: held_out.start], y[: held_out.start]).score(X[held_out], y[held_out]) for each in both]
    costs = race(*(call(lambda each=each: each.fit(X, y).intercept_) for each in both))
    compare(f"one {'averaged' if averaged else 'plain'} pass, {spelled('medium')}", name, *costs, *scores)
