"""Kernels, their closure rules, their explicit maps and the Gram tools, against scikit-learn and brute force."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import pairwise

from hashlearn import InputError
from hashlearn.kernels import (
    Function,
    Gaussian,
    Hashed,
    Linear,
    Polynomial,
    Spectrum,
    WeightedDegree,
    check_gram,
    embedding,
    gram_blocks,
    parse,
)
from hashlearn.kernels.products import products_with

random = np.random.default_rng(0)
X, Y = (random.normal(size=(rows, 6)) * (random.random((rows, 6)) < 0.5) for rows in (70, 45))
WORDS = ["GATTACA", "TACAGAT", "AAAAAAA", "GA", "", "GATTACé"]

PEERS = [
    (Linear(), X @ Y.T),
    (Polynomial(3), pairwise.polynomial_kernel(X, Y, degree=3, gamma=1, coef0=1)),
    (Polynomial(2, c=0, gamma=0.5), pairwise.polynomial_kernel(X, Y, degree=2, gamma=0.5, coef0=0)),
    (Gaussian(0.3), pairwise.rbf_kernel(X, Y, gamma=0.3)),
    (Linear().normalized(), pairwise.cosine_similarity(X, Y)),
    ((Linear() / 4).exp(), np.exp(X @ Y.T / 4)),
    (np.float64(2) * Gaussian(0.3) * Linear() ** 2 + 1, 2 * pairwise.rbf_kernel(X, Y, gamma=0.3) * (X @ Y.T) ** 2 + 1),
    (Function(pairwise.laplacian_kernel) + Linear(), pairwise.laplacian_kernel(X, Y) + X @ Y.T),
]


@pytest.mark.parametrize(("kernel", "expected"), PEERS, ids=[str(kernel) for kernel, _ in PEERS])
def test_gram_matrices_match_scikit_learn(kernel, expected):
    for left, right in (X, Y), (sparse.csr_matrix(X), sparse.coo_array(Y)), (sparse.csr_array(X), Y):
        np.testing.assert_allclose(kernel(left, right), expected, atol=1e-12)
    np.testing.assert_allclose(kernel.diagonal(X), kernel(X).diagonal(), atol=1e-12)
    assert check_gram(kernel(X))


@given(st.integers(0, 9999), st.sampled_from([np.float32, np.float64]), st.floats(0, 1), st.integers(1, 150))
def test_sparse_products_are_exact_at_any_density(seed, dtype, density, rows):
    random = np.random.default_rng(seed)
    shares = density ** random.integers(1, 5, size=60)
    left, right = (random.integers(-3, 4, (count, 60)) * (random.random((count, 60)) < shares) for count in (9, rows))
    columns = np.sort(random.choice(2**40, 60, replace=False))

    def spread_out(matrix):
        narrow = sparse.csr_array(matrix.astype(float))
        return sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), shape=(len(matrix), 2**40))

    np.testing.assert_array_equal(products_with(spread_out(right), dtype)(spread_out(left)), left @ right.T)


def test_the_gaussian_width_follows_the_data_wherever_it_lies():
    np.testing.assert_allclose(Gaussian()(X * 1000 + 1e9), Gaussian()(X), atol=1e-8)
    assert np.median(Gaussian()(X)) == pytest.approx(np.exp(-2), rel=0.1)
    np.testing.assert_allclose(Gaussian(1)(np.vstack([[1e12] * 6, X]))[1:, 1:], Gaussian(1)(X), atol=1e-12)
    assert Gaussian()(np.ones((3, 2))).tolist() == [[1] * 3] * 3


def test_the_hash_kernel_is_unbiased():
    grams = [Hashed(2, seed)(X[:5]) for seed in range(600)]
    assert np.abs(grams[0] - Linear()(X[:5])).max() > 0.1
    np.testing.assert_allclose(np.mean(grams, axis=0), Linear()(X[:5]), atol=0.3)


@given(st.lists(st.text("ABé😀", max_size=9), min_size=1, max_size=5), st.integers(1, 4))
def test_string_kernels_count_shared_substrings(strings, k):
    def spectrum(a, b):
        ours, theirs = (Counter(each[at : at + k] for at in range(len(each) - k + 1)) for each in (a, b))
        return sum(count * theirs[part] for part, count in ours.items())

    def weighted(a, b):
        spans = ((n, slice(at, at + n)) for n in range(1, k + 1) for at in range(min(len(a), len(b)) - n + 1))
        return sum(2 * (k - n + 1) / (k * (k + 1)) for n, span in spans if a[span] == b[span])

    for kernel, formula in (Spectrum(k), spectrum), (WeightedDegree(k), weighted):
        expected = Function(formula, pairwise=True)(strings)
        np.testing.assert_allclose(kernel(strings), expected)
        np.testing.assert_allclose(kernel.diagonal(np.array(strings, object)), expected.diagonal())


@pytest.mark.parametrize(
    ("kernel", "points"),
    [
        (Linear(), X),
        (Polynomial(3, c=2), X),
        (Polynomial(2), sparse.csr_array(X)),
        (Hashed(2), X),
        ((3 * Linear() + Polynomial() * Hashed(3)).normalized(), X),
        (Spectrum(2), WORDS),
        (WeightedDegree(20), WORDS),
        (Spectrum(1) * WeightedDegree(2).normalized() + 1, WORDS),
    ],
    ids=lambda each: str(each) if callable(each) else "",
)
def test_finite_maps_are_exact(kernel, points):
    phi = kernel.feature_map(points)
    features = sparse.csr_array(phi(points))
    assert (phi.method, phi.error) == ("exact", 0)
    used = np.unique(features.indices, return_inverse=True)[1]  # SciPy cannot transpose so wide a matrix
    features = sparse.csr_array((features.data, used, features.indptr))
    np.testing.assert_allclose((features @ features.T).toarray(), kernel(points), atol=1e-9)


@pytest.mark.parametrize("method", ["nystroem", "fourier"])
def test_approximate_maps_state_their_error(method):
    points, kernel, errors = np.random.default_rng(1).normal(size=(1500, 4)), Gaussian(0.2), []
    for size in 30, 300:
        phi = kernel.feature_map(points[:1000], size, method)
        features, gram = phi(points[1000:]), kernel(points[1000:])
        errors.append(np.linalg.norm(features @ features.T - gram) / np.linalg.norm(gram))
        assert errors[-1] / 3 < phi.error < 3 * errors[-1]
    assert errors[1] < errors[0] / 2


def test_blocks_make_up_the_gram_matrix():
    blocks = list(gram_blocks(Gaussian(), X, Y, rows=32))
    assert [span.stop for span, _ in blocks] == [32, 64, 70]
    np.testing.assert_allclose(np.vstack([block for _, block in blocks]), Gaussian()(X, Y))


def test_the_check_gives_a_witness():
    gram = pairwise.sigmoid_kernel(X, gamma=1)
    check = check_gram(gram)
    assert not check and check.asymmetry is None
    assert check.witness @ gram @ check.witness == pytest.approx(check.least_eigenvalue) and check.least_eigenvalue < 0
    assert check_gram([[1, 0.5], [0, 1]]).asymmetry == (0, 1)
    assert check_gram(X.astype(np.float32) @ X.astype(np.float32).T)  # of rank 6, with rounding on both sides of 0


def test_the_embedding_reproduces_the_gram_matrix_and_extends():
    for kernel in Gaussian(0.3), Polynomial(2):
        found = embedding(kernel, X)
        np.testing.assert_allclose(found.coordinates @ found.coordinates.T, kernel(X), atol=1e-8)
        np.testing.assert_allclose(found(Y) @ found.coordinates.T, kernel(Y, X), atol=1e-6)
        np.testing.assert_allclose(found(X), found.coordinates, atol=1e-6)
    assert embedding(Linear(), X).coordinates.shape == (70, 6)
    assert embedding(Linear(), X, dimensions=2)(Y).shape == (45, 2)


def test_formulas_read_back():
    kernel = (2 * Gaussian(1e-7) + Polynomial(3, gamma=None) ** 2).normalized() * Hashed(5).exp()
    assert parse(str(kernel)) == kernel
    assert parse("RBF(0.5) + poly(degree=3)^2 / 4") == Gaussian(0.5) + Polynomial(3) ** 2 / 4
    assert parse("weighted-degree") == WeightedDegree()


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Linear() - Gaussian(), "need not be a kernel"),
        (lambda: -Linear(), "need not be a kernel"),
        (lambda: -2 * Linear(), "need not be a kernel"),
        (lambda: Linear() + -1, "need not be a kernel"),
        (lambda: Linear() / Gaussian(), "need not be a kernel"),
        (lambda: Polynomial(c=-1), "need not be a kernel"),
        (lambda: Linear() ** 0.5, "whole number"),
        (lambda: Linear() + Spectrum(), "strings and the other numbers"),
        (lambda: Spectrum()(X), "compares strings"),
        (lambda: Linear()(WORDS), "compares rows of numbers"),
        (lambda: Linear()(X, Y[:, :3]), "do not match"),
        (lambda: Linear()([[np.nan]]), "NaN"),
        (lambda: Function(lambda a, b: 1.0)(X), "pairwise=True"),
        (lambda: embedding(Function(lambda a, b: -a @ b.T), X), "not a kernel"),
        (lambda: Spectrum().feature_map(["abc"])(["abd"]), "without the letter 'd'"),
        (lambda: Polynomial(9).feature_map(X)(np.ones((9, 6))), "too large"),
        (lambda: Linear().feature_map(X, method="fourier"), "for a Gaussian"),
        (lambda: parse("gausian"), "did you mean 'gaussian'"),
        (lambda: parse("linear - 1"), "need not be a kernel"),
        (lambda: parse("gaussian(width=2)"), "write a name"),
        (lambda: parse("print('x').y"), "write a name"),
        (lambda: parse("9 ** 9 ** 9"), "write a name"),
    ],
)
def test_refusals(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
