import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from toys import assert_same_learning, write

import hashlearn
from hashlearn import Classifier, Hasher, InputError, Regressor
from hashlearn.synthetic.splice_sites import splice_sites

SPECTRUM = 87_380


def code_of(kmer):
    return sum("ACGT".index(letter) * 4**at for at, letter in enumerate(kmer))


def brute_force(sequence, middle=None):
    """{index: (value, name)}, straight from docs/model-format.md."""
    sequence, length = sequence.upper().replace("U", "T"), len(sequence)
    middle = length // 2 if middle is None else middle

    def kmers(start, end, longest):
        every = ((at, sequence[at : at + k]) for k in range(1, longest + 1) for at in range(start, end - k + 1))
        return [(at, kmer) for at, kmer in every if set(kmer) <= set("ACGT")]

    features, placed = {}, kmers(0, length, 20)
    total = sum(21 - len(kmer) for _, kmer in placed)
    for at, kmer in placed:
        k, bucket = len(kmer), code_of(kmer)
        if k > 6:
            bucket = bucket * (0x9E3779B97F4A7C15 >> 64 - 2 * k | 1) % 4**k // 4 ** (k - 6)
        features[(20 * at + k - 1) * 4096 + bucket] = math.sqrt((21 - k) / total), f"{kmer} at {at + 1}"
    for half, (start, end) in enumerate([(0, middle), (middle, length)]):
        for kmer, count in Counter(kmer for _, kmer in kmers(start, end, 8)).items():
            k, n = len(kmer), end - start - len(kmer) + 1
            index = length * 20 * 4096 + half * SPECTRUM + (4**k - 4) // 3 + code_of(kmer)
            features[index] = (
                count / math.sqrt((24 if 3 <= k <= 6 else 400) * (n + n * (n - 1) / 4**k)),
                f"{kmer} in {start + 1}-{end}",
            )
    return features


def assert_features(row, expected):
    assert row.indices.tolist() == sorted(expected)
    np.testing.assert_allclose(row.data, [expected[index][0] for index in sorted(expected)], rtol=1e-6)


def planted(count, length=24, classes=2, seed=0, unknown=0.0):
    """The class decides, nine times in ten, which of some words stands at position 6."""
    random = np.random.default_rng(seed)
    letters, y = random.choice(list("ACGT"), (count, length)), random.integers(classes, size=count)
    words = np.array([list("GATTA"), list("CCGCA"), list("TATAG")])
    letters[:, 5:10] = words[np.where(random.random(count) < 0.9, y, random.integers(classes, size=count))]
    letters[random.random(letters.shape) < unknown] = "N"
    return pd.DataFrame({"seq": list(map("".join, letters))}), y


@given(st.integers(1, 70).flatmap(lambda n: st.lists(st.text("ACGTacgtUNry", min_size=n, max_size=n), min_size=1)))
def test_features_are_those_of_brute_force(sequences):
    first = "A" * len(sequences[0])
    matrix = Hasher(bits=24, dna="text").fit([first]).transform(sequences)
    for row, sequence in zip(matrix, sequences, strict=True):
        assert_features(row, brute_force(sequence))


def test_the_published_shape():
    X, _ = planted(40, length=141)
    matrix = Hasher(bits=24, dna="seq").fit_transform(X.assign(seq=[*X.seq[:-1], "T" * 141]))
    assert matrix.indices.max() + 1 == 11_725_480
    degree = matrix[:, : 141 * 20 * 4096]
    assert set(degree.getnnz(axis=1)) == {2630}
    np.testing.assert_allclose(degree.multiply(degree).sum(axis=1), 1, rtol=1e-5)


def test_long_kmers_fill_their_buckets_evenly():
    matrix = Hasher(bits=24, dna="seq").fit_transform(planted(8192, length=32)[0])
    for k in 9, 13, 20:
        filled = np.count_nonzero(matrix[:, (20 * 11 + k - 1) * 4096 :][:, :4096].getnnz(axis=0))
        assert filled / 4096 == pytest.approx(1 - math.exp(-2), abs=0.02)


def test_two_columns_beside_others():
    X = pd.DataFrame(
        {"up": ["ACGTN", "GGGTA"], "tissue": ["gut", "skin"], "words": ["a b", "c"], "down": ["TTA", "CAG"]}
    )
    options = {"bits": 24, "text": "words", "crosses": ["all"]}
    kmers = Hasher(dna=["up", "down"], **options).fit_transform(X)
    kmers = kmers - Hasher(ignore=["up", "down"], **options).fit_transform(X)
    for row, up, down in zip(kmers, X.up, X.down, strict=True):
        shifted = {index + 3 * 20 * 4096 + 2 * SPECTRUM: each for index, each in brute_force(up).items()}
        assert_features(row, brute_force(down) | shifted)


@pytest.mark.parametrize("bits", [12, 24])
def test_kmers_have_names(bits):
    X, y = planted(9, length=37, unknown=0.05)
    fitted = Classifier(dna="seq", solver="online", bits=bits).fit(X.assign(other="x"), y)
    named = {part.name: part.value for part in fitted.explain(X.assign(other="x"), 4).contributions}
    kmers = {f"seq:{name}": value for value, name in brute_force(X.seq[4]).values()}
    assert named == pytest.approx(kmers | {"other=x": 1, "(intercept)": None})


@pytest.mark.parametrize("threads", [1, 2])
def test_letters_reach_the_optimum_of_their_written_features(threads):
    """Enough rows, with and without N, for both ways of making a pass."""
    X, y = planted(1500, length=21, unknown=0.005)
    X = X.assign(tail=planted(1500, length=11, seed=1)[0].seq.str[:5], tissue=np.where(y, "gut", "skin")[::-1])
    options, weights = {"dna": ["seq", "tail"], "bits": 22}, 1.0 + np.arange(1500) % 3
    fitted = Classifier(l2=1, tol=1e-8, threads=threads, **options).fit(X, y, sample_weight=weights)
    matrix = Hasher(**options).fit_transform(X)
    matrix = matrix[:, np.unique(matrix.indices)].astype(np.float64)
    peer = LogisticRegression(tol=1e-8, solver="newton-cg").fit(matrix, y, weights)
    np.testing.assert_allclose(fitted.decision_function(X), peer.decision_function(matrix), atol=5e-3)


@pytest.mark.parametrize(("solver", "classes"), [("online", 2), ("online", 3), ("hybrid", 2), ("hybrid", 3)])
def test_it_finds_a_motif_and_serves_it(solver, classes, tmp_path):
    (X, y), (new, truth) = planted(400, 12, classes), planted(300, 12, classes, seed=1, unknown=0.01)
    fitted = Classifier(dna="seq", solver=solver, bits=21).fit(X, y)
    assert fitted.score(new, truth) > 0.88
    fitted.save(tmp_path / "m.hl")
    one = hashlearn.load(tmp_path / "m.hl").predict_one({"seq": new.seq[0].lower()})
    assert (one["1"] if classes > 2 else one) == pytest.approx(fitted.predict_proba(new)[0, 1], abs=1e-6)


def test_amounts_are_learned_from_the_spectra():
    X, _ = planted(700, length=30)
    share = X.seq.str.count("[GC]").to_numpy() / 30
    assert Regressor(dna="seq", bits=22, tol=1e-2).fit(X[:500], share[:500]).score(X[500:], share[500:]) > 0.9


def test_the_command_trains_resumes_and_evaluates(cli):
    X, y = planted(300)
    for name, part in ("all", slice(None)), ("first", slice(100)), ("rest", slice(100, None)):
        X.assign(y=y)[part].to_csv(f"{name}.csv", index=False)
    options = "--label", "y", "--dna", "seq", "--solver", "online", "--rate", 1, "--bits", 22
    assert cli.json("train", "all.csv", *options, "-o", "all.hl")["columns"] == {"seq": "dna"}
    cli("train", "first.csv", *options, "-o", "first.hl")
    cli("train", "rest.csv", "--resume", "first.hl", "-o", "both.hl")
    assert_same_learning("all.hl", "both.hl")
    assert cli.json("eval", "all.hl", "all.csv")["accuracy"] > 0.9
    assert "seq as a dna column" in cli.error("train", "rest.csv", "--resume", "first.hl", "--text", "seq")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("ACGTA", "has 5 letters, where 4 are"), ("", "has 0 letters"), ("AC7T", "'7' at position 3"), ("Aé1", "'é' at")],
)
def test_a_bad_sequence_names_its_row(cli, cell, cause):
    data = write("d.csv", ["y,seq", "1,ACGT", f"0,{cell}", '0," ttga"', "1,NNNN"])
    options = "--label", "y", "--dna", "seq", "--solver", "online", "--bits", 16
    message = cli.error("train", data, *options)
    assert "line 3" in message
    assert cause in message
    assert cli.json("train", data, *options, "--skip-bad-rows", "-o", "m.hl")["skipped_rows"] == 1
    assert [bool(row["probability"]) for row in cli.predictions("m.hl", data, "--skip-bad-rows")] == [1, 0, 1, 1]


def test_limits_and_crosses_are_refused_by_name():
    with pytest.raises(InputError, match="takes 1 to 50,000"):
        Hasher(dna="text").fit(["A" * 50_001])
    with pytest.raises(InputError, match="'seq' is DNA, which cannot be crossed"):
        Hasher(dna="seq", crosses=["seq:x"]).fit([{"seq": "ACGT", "x": "a"}])


@pytest.fixture(scope="module")
def sites():
    """Two sets of 10,000: enough for the ways that only many rows take."""
    batches = (next(splice_sites(10_000, seed)) for seed in (1, 2))
    return [
        (pd.DataFrame({"seq": [bytes(row).decode() for row in each.letters[:, 45:72]]}), each.is_true)
        for each in batches
    ]


def test_the_halves_meet_at_a_site_that_all_sequences_share(sites):
    (X, _), _ = sites
    assert_features(Hasher(bits=22, dna="seq").fit(X).transform(X[:1]), brute_force(X.seq[0], middle=15))


def test_screening_learns_as_well_as_adagrad_and_scores_do_not_depend_on_company(sites):
    (X, y), (new, truth) = sites
    screened, plain = (
        Classifier(dna="seq", solver="online", bits=22, update=each).fit(X, y) for each in (None, "adagrad")
    )
    assert screened.model_.plan.screened == sum(range(8, 22))
    losses = [log_loss(truth, each.predict_proba(new)) for each in (screened, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)
    new = new.assign(seq=np.where(np.arange(len(new)) % 7, new.seq, "N" + new.seq.str[1:]))
    np.testing.assert_allclose(plain.decision_function(new)[:50], plain.decision_function(new[:50]), atol=1e-5)


def test_the_chosen_penalty_beats_a_plain_one(sites):
    (X, y), (new, truth) = sites
    chosen = Classifier(dna="seq", bits=22).fit(X, y)
    plain = Classifier(dna="seq", bits=22, l2=chosen.model_.plan.l2).fit(X, y)
    assert chosen.report_["stopped"] == "converged"
    assert log_loss(truth, chosen.predict_proba(new)) < log_loss(truth, plain.predict_proba(new))


@pytest.mark.slow
def test_workers_reach_the_same_model(sites, cli):
    (X, y), _ = sites
    for part in range(2):
        X.assign(y=y)[part::2].to_csv(f"part{part}.csv", index=False)
    options = "train", "part0.csv", "part1.csv", "--label", "y", "--dna", "seq", "--bits", 22
    alone, together = (cli.json(*options, "--workers", count) for count in (1, 2))
    assert together["l2_by_family"] == pytest.approx(alone["l2_by_family"], rel=0.3)
    assert together["objective"] == pytest.approx(alone["objective"], rel=0.05)


@pytest.mark.slow
def test_real_acceptor_sites(real_data, cli):
    train, test = (real_data / "splice" / f"{part}.csv.gz" for part in ("train", "test"))
    report = cli.json("train", train, "--label", "label", "--dna", "sequence", "--solver", "online", "--test", test)
    assert report["average_precision"] > 0.91
