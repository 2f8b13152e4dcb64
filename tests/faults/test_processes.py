"""In the workers of `multiprocessing`, after their parent has trained with threads."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, sys
import numpy as np
import hashlearn

def fitted(workers):
    X = np.random.default_rng(0).normal(size=(40_000, 8))
    model = hashlearn.Classifier(threads=2, l2=1.0, workers=workers).fit(X, X[:, 0] > X[:, 1])
    return model.decision_function(X[:50])

if __name__ == "__main__":
    expected = fitted(None)
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        alone, together = pool.map_async(fitted, [None, 2]).get(300)
    assert np.array_equal(alone, expected) and np.corrcoef(together, expected)[0, 1] > 0.999
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_learns_the_same_model(tmp_path, method):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script, method], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
