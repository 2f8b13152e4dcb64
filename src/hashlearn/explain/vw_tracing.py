"""Tracing under VW's hashing, which adds a constant and n-grams to the features that the text spells."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hashlearn.arrays import I32, I64
from hashlearn.explain.naming import base_names
from hashlearn.explain.strings import joined, only_where, picked, strings_of
from hashlearn.explain.tracing import Stretch, Tracer, compound_names, themselves
from hashlearn.features.expand import Expander, cut_into_parts
from hashlearn.features.grams import END, gram_starts, with_grams
from hashlearn.features.vw_expander import VwExpander
from hashlearn.read.rows import NO_GROUP, Rows, Strings
from hashlearn.read.vw import UNNAMED_NAMESPACE

_CONSTANT = "Constant"


@dataclass(frozen=True, eq=False)
class VwTracer(Tracer):
    expander: VwExpander

    def stretches(self, piece: Rows, first_row: int = 0, last_row: int | None = None) -> Iterator[Stretch]:
        chosen = piece.cut(first_row, len(piece) if last_row is None else last_row)
        for rows, words in self._with_words(chosen, int(piece.starts[first_row])):
            for part in Expander.split(self.expander, rows):
                mine, words = words[: len(part.rows.hashes)], words[len(part.rows.hashes) :]
                columns = part.rows.feature_groups % np.int32(len(piece.group_names) + 1)
                yield Stretch(part, columns, functools.partial(self._names, piece, mine))

    def column_names(self, rows: Rows) -> tuple[str, ...]:
        return (*(name.strip(" ") or UNNAMED_NAMESPACE for name in rows.group_names), _CONSTANT)

    def name_in_crosses(self, column: str) -> str:
        return column if column == UNNAMED_NAMESPACE else column[0]

    def _with_words(self, rows: Rows, first: int) -> Iterator[tuple[Rows, I32]]:
        """The rows with their grams; and for each feature, where in the piece its words are."""
        if not self.expander.grams:
            yield rows, themselves(len(rows.hashes)) + np.int32(first)
            return
        grammar = self.expander.grammar(rows.group_names)
        for part in cut_into_parts(rows, gram_starts(rows, grammar)):
            words = np.full((part.starts[-1], grammar.patterns.shape[1] - 1), END, np.int32)
            yield with_grams(*part, grammar, words), np.where(words == END, words, words + np.int32(first))
            first += len(part.rows.hashes)

    def _names(self, piece: Rows, words: I32, at: I64) -> Strings:
        """The namespace stands only once before a gram's words."""
        bare, groups = replace(piece, group_names=(UNNAMED_NAMESPACE,)), piece.feature_groups[words[at, 0]]
        bare.groups = np.zeros_like(piece.feature_groups)
        spelled = compound_names(functools.partial(base_names, self.encoder, bare, bare.groups), words[at], "^")
        prefixes = strings_of([*("" if name == " " else f"{name}^" for name in piece.group_names), _CONSTANT])
        return joined(picked(prefixes, groups.astype(np.int64)), only_where(spelled, groups != NO_GROUP))
