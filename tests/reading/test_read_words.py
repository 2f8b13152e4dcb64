"""Which tokens a text gives. Their weights are tested with the learner that relies on them."""

import random
import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading_tools import encoded, murmur, mutations

from hashlearn.read.memory import InMemory
from hashlearn.settings import Reading

SEED = murmur("x")


def tokens(text, **grams):
    _, (row,) = encoded(InMemory([{"x": text}], Reading()), text=("x",), **grams)
    return [code for code, _ in row.features]


def hashed(words, seed=SEED):
    return list(dict.fromkeys(murmur(word, seed) for word in words))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Win £100, NOW!! now", "win £ 100 , now !"),
        ("It’s “so” – it's", "it ' s \" so -"),
        ("ÉTÉ Straße ПРИВЕТ İstanbul", "été straße привет istanbul"),
        ("ΟΔΟΣ οδος", "οδοσ"),
        ("a\u00a0b\u200bc\r\nd", "a b c d"),
        ("東京タワーgo", "東 京 タ ワ ー go"),
        ("ＷＩＮ１！", "win1 !"),
        ("हिन्दी 한국어", "हिन्दी 한국어"),
        ("hi😀😀there\U00020000", "hi 😀 there \U00020000"),
    ],
)
def test_words(text, words):
    assert tokens(text) == hashed(words.split())


@given(st.text(st.characters(min_codepoint=1, max_codepoint=126), max_size=300))
def test_ascii_matches_a_regular_expression(text):
    text = "start " + text
    assert tokens(text) == hashed(re.findall("[a-z0-9]+|[!-~]", text.lower()))


def test_no_text_is_one_value_of_its_own():
    assert tokens(None) == tokens("") == tokens(" \n") == [SEED]


def test_word_ngrams_keep_their_order():
    def then(first, second):
        return murmur(second.to_bytes(8, "little"), first)

    a, b, c = hashed("abc")
    assert tokens("a b c", ngrams=3) == [a, b, c, then(a, b), then(b, c), then(then(a, b), c)]
    assert tokens("a", ngrams=3) == [a]


def test_character_ngrams_count_characters_not_bytes():
    grams = [word[at : at + n] for word in (" éte ", " , ", " a ") for n in (3, 4) for at in range(len(word) - n + 1)]
    assert sorted(tokens("Éte,a", char_ngrams=4)) == sorted(hashed(["éte", ",", "a"]) + hashed(grams, SEED + 1))


@pytest.mark.parametrize("grams", [{}, {"ngrams": 8, "char_ngrams": 8}, {"char_ngrams": 1}])
def test_any_bytes_give_the_same_tokens_whatever_their_neighbours(grams):
    texts = [*mutations("Ⱥ£é!東😀a".encode() * 3, range(256), random.Random(0), 400), b"!" * 500, "£".encode() * 300]
    forward, backward = (
        encoded(InMemory(pa.table({"x": each}), Reading()), text=("x",), **grams)[1] for each in (texts, texts[::-1])
    )
    assert [[code for code, _ in row.features] for row in forward] == [
        [code for code, _ in row.features] for row in backward[::-1]
    ]
