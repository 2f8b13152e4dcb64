"""Data as Rows, in order; and a look at its first rows that does not use them up."""

import itertools
import operator
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from hashlearn.arrays import Mask
from hashlearn.errors import InputError
from hashlearn.parallel import ordered_map
from hashlearn.read.data import Data, Piece
from hashlearn.read.encoder import INPUT_NAMES, Encoder, Request
from hashlearn.read.rows import Rows
from hashlearn.read.table import Needs, Table

Result = TypeVar("Result")

SAMPLE_ROWS = 65_536
SAMPLE_CELLS = 1 << 23  # very wide rows make a shorter sample
_SAMPLE_BYTES = 1 << 29


def counted(parsed: Rows | Table) -> Mask:
    """The rows that count towards the sample."""
    return parsed.usable if isinstance(parsed, Rows) else parsed.sound


class Stream:
    """One reading of some data."""

    def __init__(self, data: Data, needs: Needs, threads: int) -> None:
        self.data, self.threads = data, threads
        self._pieces = data.pieces(needs, threads)
        self._is_one_piece = operator.length_hint(self._pieces) == 1  # a thread would take longer to start
        self._head: deque[Piece] = deque()
        self.is_all_in_head = False
        self._encoded: dict[Piece, Rows] = {}
        self._encoded_by: tuple[Encoder, Request] | None = None

    def head(self, rows: int = SAMPLE_ROWS) -> tuple[str, list[Rows | Table]]:
        """The kind of data, and enough of its first pieces to hold a sample."""
        self._pieces = itertools.chain(list(self._drain_head()), self._pieces) if self._head else self._pieces
        found = cells = size = 0
        while found < rows and cells < SAMPLE_CELLS and size < _SAMPLE_BYTES:
            if (parsed := self._peek()) is None:
                break
            found += (more := int(counted(parsed).sum()))
            cells += len(parsed.hashes) + len(parsed) if isinstance(parsed, Rows) else more * len(parsed.names)
            size += parsed.size
        return self._head[0].kind, [piece.parse() for piece in self._head]

    def encoded_head(self, encoder: Encoder, request: Request) -> Generator[tuple[Rows, Mask], None, None]:
        """Each piece of the head, and which of its rows count. `map` keeps these if its request is the same."""
        self._encoded, self._encoded_by = {}, (encoder, request)

        def encode(piece: Piece) -> tuple[Rows, Mask]:
            self._encoded[piece] = rows = encoder.rows(parsed := piece.parse(), request)
            return rows, counted(parsed)

        return ordered_map(encode, list(self._head), min(self.threads, len(self._head)))

    def first(self) -> tuple[str, Rows | Table]:
        """The kind of data, and its first piece."""
        self._peek()
        return self._head[0].kind, self._head[0].parse()

    def is_empty(self) -> bool:
        if not self._head and (piece := next(self._pieces, None)) is not None:
            self._pieces = itertools.chain([piece], self._pieces)
            return False
        return not self._head

    def _peek(self) -> Rows | Table | None:
        if (piece := next(self._pieces, None)) is None:
            if not self._head:
                raise InputError(f"{self.data.name}: there are no rows; the file is empty")
            self.is_all_in_head = True
            return None
        _check_kind(piece, self._head[0].kind if self._head else piece.kind)
        parsed = piece.parse()
        self._head.append(piece._replace(parse=lambda: parsed))
        return parsed

    def map(self, encoder: Encoder, request: Request, work: Callable[[Rows], Result]) -> Generator[Result, None, None]:
        """Parse, encode and `work` on all threads, from the very first row."""
        encoded, self._encoded = self._encoded if self._encoded_by == (encoder, request) else {}, {}

        def run(piece: Piece) -> Result:
            _check_kind(piece, encoder.kind)
            return work(encoded.pop(piece) if piece in encoded else encoder.rows(piece.parse(), request))

        pieces = itertools.chain(self._drain_head(), self._pieces)
        threads = 1 if self._is_one_piece or (self.is_all_in_head and len(self._head) == 1) else self.threads
        return ordered_map(run, pieces, threads, may_stall=self.data.may_stall)

    def _drain_head(self) -> Iterator[Piece]:
        while self._head:
            yield self._head.popleft()


def _check_kind(piece: Piece, expected: str) -> None:
    if piece.kind != expected:
        raise InputError(
            f"{piece.source} is {INPUT_NAMES[piece.kind]}, but the model takes {INPUT_NAMES[expected]}; "
            "their features would not match"
        )
