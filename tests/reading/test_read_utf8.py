"""The quick check of UTF-8 against Python's decoder."""

import random

from hashlearn.read.chunks import _is_utf8
from hashlearn.read.table import padded

EDGES = b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"


def test_it_agrees_with_python():
    draw, verdicts = random.Random(0), []
    for _ in range(40_000):
        odd = bytes([draw.choice(EDGES), *draw.choices(EDGES[:8], k=draw.randrange(4))])
        before, after = ("".join(draw.choices("aé語😀", k=draw.randrange(30))).encode() for _ in range(2))
        text = before + odd + after
        verdicts.append(text.decode(errors="ignore").encode() == text)
        assert _is_utf8(padded(text), len(text)) == verdicts[-1], text
    assert 0.05 < sum(verdicts) / len(verdicts) < 0.95
