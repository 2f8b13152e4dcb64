"""Telling the format of a file from its first lines, where its name does not."""

import re

from hashlearn.errors import InputError
from hashlearn.read.table import Needs, column_key

_LINES, _LINE_CHARACTERS = 50, 2000
_LIBSVM_LINE = re.compile(r"\s*[^\s:|]*(\s+\w+:[^\s|]+)+\s*(#.*)?")
_VW_LINE = re.compile(r"[-+.\deE \t]*(?:(?<![^ \t])[^\s|,;]+ *)?\|")
_SPACED_BAR = re.compile(r"(^|\s)\||\|\w*\s\S")
_JSON_ARRAY = re.compile(rb"\s*\[\s*\{")


def guess_format(opening: bytes, source: str, needs: Needs) -> str:
    if opening.startswith(b"PAR1"):
        return "parquet"
    if opening.startswith(b"PK\3\4"):
        raise InputError(f"{source}: this is a zip archive or a workbook; unpack it, or save the sheet as CSV")
    if _JSON_ARRAY.match(opening):
        raise InputError(f"{source}: this is one JSON array; write it as JSON Lines, with one object on each line")
    first = opening.decode(errors="replace").split("\n", _LINES)[:_LINES]
    lines = [_shortened(line) for line in first if line.strip() and not line.startswith("#")]
    if lines and lines[0].lstrip().startswith("{"):
        return "jsonl"
    if 2 * sum(bool(_VW_LINE.match(line)) for line in lines) > len(lines) and not _is_barred_table(lines, needs):
        return "vw"
    indexed = sum(bool(_LIBSVM_LINE.fullmatch(line)) for line in lines)
    bare_labels = sum(len(line.split()) == 1 for line in lines)
    return "libsvm" if indexed and 2 * (indexed + bare_labels) > len(lines) else "csv"


def _shortened(line: str) -> str:
    return line if len(line) <= _LINE_CHARACTERS else line[:_LINE_CHARACTERS].rsplit(" ", 1)[0]


def _is_barred_table(lines: list[str], needs: Needs) -> bool:
    """Its header names a column that we look for; or each line has as many bars, and no spaces stand by them."""
    named = any(column_key(cell) in needs.keys and not cell.strip().isdigit() for cell in lines[0].split("|"))
    return named or (len({line.count("|") for line in lines}) == 1 and not _SPACED_BAR.search(lines[0]))
