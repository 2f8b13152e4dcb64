"""Crosses against a plain expansion, and what the hash trick promises."""

import itertools
import math

import mmh3
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from toys import ONLINE, assert_same_learning, refusal, shop_rows, train, write

import hashlearn
from hashlearn.features.block import Block
from hashlearn.features.expand import Expander
from hashlearn.features.merge import sorted_and_merged
from hashlearn.read.lines import rows_from_one
from hashlearn.settings import parse_crosses

NAMESPACES = ["a", "b", "c", "user_x", "user_y", "ad_x"]
MEANINGS = {
    "a:b": ["a b"],
    "b:a": ["a b"],
    "A:C": ["a c"],
    "c:c": ["c c"],
    "c:a:b": ["a b c"],
    "a:b:a": ["a a b"],
    "a:b:b": ["a b b"],
    "b:b:b:b": ["b b b b"],
    "user_*:ad_*": ["ad_x user_x", "ad_x user_y"],
    "user_?:user_?": ["user_x user_x", "user_x user_y", "user_y user_y"],
    "a:a:[abc]": ["a a a", "a a b", "a a c"],
    "all": [" ".join(pair) for pair in itertools.combinations(sorted(NAMESPACES), 2)],
    "*:*": [" ".join(pair) for pair in itertools.combinations_with_replacement(sorted(NAMESPACES), 2)],
}


def splitmix(key):
    key = (key + 0x9E3779B97F4A7C15) % 2**64
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
    return key ^ key >> 31


def expanded(line, crosses, bits=24):
    (block,) = Expander(bits, crosses=parse_crosses(crosses)).blocks(rows_from_one(line, "vw", with_groups=True))
    return sorted(zip(block.slots.tolist(), block.values.tolist(), strict=True))


def by_brute_force(features, wanted, bits=24):
    def key(space, name, _):
        return splitmix(mmh3.hash(name, mmh3.hash(space, signed=False), signed=False))

    found = [(key(*each), each[2]) for each in features]
    for order in {len(each.split()) for each in wanted}:
        for members in itertools.combinations_with_replacement(features, order):
            if " ".join(sorted(space for space, _, _ in members)) in wanted:
                found.append((splitmix(sum(key(*each) for each in members)), math.prod(each[2] for each in members)))
    return sorted((mixed % 2**bits, -value if mixed >> 63 else value) for mixed, value in found)


@given(
    st.lists(
        st.tuples(st.sampled_from(NAMESPACES), st.sampled_from("pqrstuvw"), st.integers(1, 5)), min_size=1, max_size=22
    ),
    st.lists(st.sampled_from(list(MEANINGS)), min_size=1, max_size=4),
)
def test_crosses_equal_a_plain_expansion(features, crosses):
    line = " ".join("|{} {}:{}".format(*each) for each in features)
    assert expanded(line, crosses) == by_brute_force(features, {each for cross in crosses for each in MEANINGS[cross]})


def test_26_features_have_351_pairs_wherever_they_stand():
    names = [f"f{at}" for at in range(26)]
    together = expanded("|c " + " ".join(names) + " |other x", ["c:c"])
    assert len({slot for slot, _ in together}) == 27 + 351
    assert expanded(f"|c {' '.join(names[:9:-1])} |other x |c {' '.join(names[:10])}", ["c:c"]) == together


def test_the_order_of_a_cross_does_not_matter(cli):
    lines = shop_rows(200)
    assert_same_learning(train(cli, lines, "--cross", "user:item"), train(cli, lines, "--cross", "item:user", name="n"))


def test_a_cross_of_columns_learns_exclusive_or(cli):
    table = write("t.csv", ["y,left,right", *["0,p,p", "1,p,q", "1,q,p", "0,q,q"] * 100])
    options = "train", table, "--label", "y", "--test", table, *ONLINE
    assert cli.json(*options)["log_loss"] > 0.69
    assert cli.json(*options, "--cross", "all")["log_loss"] < 0.05


@pytest.mark.parametrize(
    ("cross", "message"), [("user:itm", "did you mean 'item'"), ("user:z*", "'z*'"), ("user", "two or more names")]
)
def test_a_cross_that_names_nothing_is_an_error(cli, cross, message):
    assert message in refusal(cli, shop_rows(10), "--cross", cross)


def test_crosses_have_limits(cli):
    wide = "1 |c " + " ".join(f"f{at}" for at in range(500))
    assert "line 2: the row has" in refusal(cli, ["-1 |c a", wide], "--cross", "c:c:c")
    many = "1 " + " ".join(f"|n{at} f" for at in range(200))
    assert "combinations, the limit" in refusal(cli, ["-1 |c a", many], "--cross", "*:*:*")


def hashed_inner_products(tmp_path, x, other, signed, draws=6000):
    """The hash has no seed to vary, so each draw gives the features new names."""
    lines = [
        "|n " + " ".join(f"d{draw}f{at}:{value}" for at, value in enumerate(each))
        for draw in range(draws)
        for each in (x, other)
    ]
    hashed = hashlearn.Hasher(bits=4, signed=signed).fit_transform(write(tmp_path / "t.vw", lines)).toarray()
    return (hashed[::2] * hashed[1::2]).sum(axis=1, dtype=float)


def test_hashed_inner_products_are_unbiased_only_with_the_sign(tmp_path):
    x, other = np.random.default_rng(0).uniform(0.2, 2, (2, 24)).round(2)
    variance = ((x @ x) * (other @ other) + (x @ other) ** 2 - 2 * x**2 @ other**2) / 16  # Weinberger et al., Lemma 2
    signed, unsigned = (hashed_inner_products(tmp_path, x, other, signed) for signed in (True, False))
    assert signed.mean() == pytest.approx(x @ other, abs=3 * math.sqrt(variance / len(signed)))
    assert signed.var() == pytest.approx(variance, rel=0.08)
    assert unsigned.mean() == pytest.approx(x @ other + (x.sum() * other.sum() - x @ other) / 16, rel=0.01)


@pytest.mark.parametrize("bits", [1, 7, 12, 20, 30])
def test_merged_rows_are_what_scipy_calls_canonical(bits):
    random = np.random.default_rng(bits)
    starts = np.cumsum([0, 0, 1, 23, 24, 0, 300, 70_000, 2])
    slots = random.integers(2**bits, size=starts[-1], dtype=np.uint32)
    values = random.integers(1, 9, starts[-1]).astype(np.float32)
    expected = sparse.csr_matrix((values, slots, starts), shape=(len(starts) - 1, 2**bits), copy=True)
    expected.sum_duplicates()
    merged = sorted_and_merged(Block(starts, slots, values, *np.zeros((3, len(starts) - 1))), bits)
    for ours, theirs in zip(merged, (expected.indptr, expected.indices, expected.data), strict=False):
        np.testing.assert_array_equal(ours, theirs)


def test_the_hasher_gives_a_canonical_matrix():
    texts = ["the cat and the hat", "", " ".join(f"w{at % 150}" for at in range(400))]
    hashed = hashlearn.Hasher(bits=6, ngrams=2).fit_transform(texts)
    assert (hashed.shape, hashed.dtype, hashed.format) == ((3, 64), np.float32, "csr")
    assert sparse.csr_matrix((hashed.data, hashed.indices, hashed.indptr)).has_canonical_format
