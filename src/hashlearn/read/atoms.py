"""Reading whole columns of a Table, by the quickest road that its storage allows."""

import numpy as np

from hashlearn.arrays import I64, U32, recycled
from hashlearn.errors import quoted
from hashlearn.native.jit import kernel, u64
from hashlearn.read import cells as cell
from hashlearn.read.cells import ABSENT, CATEGORY, DATE, LABEL, NUMBER, WAY, Atoms, read_all_cells, read_numbers
from hashlearn.read.rows import Rows, Strings
from hashlearn.read.table import Cells, Column, Table, pack

Ways = np.ndarray[tuple[int, ...], np.dtype[np.void]]

_EMPTY = pack([""])


def read_columns(table: Table, ways: Ways) -> tuple[Atoms, int]:
    """The atoms of one column for each way, and the count of faults among them."""
    atoms = Atoms.empty(len(ways), table.count)
    if table.grid is not None:
        return atoms, read_all_cells(table.grid, ways, table.decimal_mark, atoms)
    return atoms, sum(_read_column(table, ways[at : at + 1].copy(), atoms.only(at)) for at in range(len(ways)))


def _read_column(table: Table, way: Ways, out: Atoms) -> int:
    kind, seed, position, _ = way[0].item()
    numbers = None if kind == CATEGORY or position == ABSENT else table.numbers(position, dates=kind == DATE)
    if numbers is not None:
        faults = read_numbers(numbers, seed, kind == NUMBER and numbers.values.dtype.kind in "iu", out)
        if kind < LABEL or not (np.abs(out.numbers) >= 2**53).any():  # labels that large are names
            return faults
    column = _nothing(table.count) if position == ABSENT else table.strings(position)
    if kind != CATEGORY and column.cells.gap == 0:
        column = column._replace(cells=_apart(column.cells))
    way["position"] = column.position
    if column.take is None:
        return read_all_cells(column.cells, way, table.decimal_mark, out)
    # Read each distinct value once. One more, at the end, stands for the missing ones.
    distinct, missing = Atoms.empty(1, len(column.cells.firsts)), Atoms.empty(1, 1)
    faults = read_all_cells(column.cells, way, table.decimal_mark, distinct)
    read_all_cells(_EMPTY, way, table.decimal_mark, missing)
    for part in ("codes",) if kind == CATEGORY else Atoms._fields:
        _take(getattr(distinct, part)[0], getattr(missing, part)[0], column.take, getattr(out, part)[0])
    return faults and int((out.states >= cell.UNREADABLE).sum())


def _apart(cells: Cells) -> Cells:
    """Arrow's strings touch, and the digits of one would run on into the next."""
    count = len(cells.firsts)
    text, edges = recycled(len(cells.text) + count, np.uint8), np.empty(count + 1, np.uint32)
    cell.copy_apart(cells, text, edges)
    return Cells(text, edges, np.arange(count), 1)


def _nothing(rows: int) -> Column:
    return Column(_EMPTY._replace(firsts=np.zeros(rows, np.int64)))


@kernel
def _take(distinct: U32, missing: U32, take: I64, out: U32) -> None:
    for row in range(len(take)):
        out[row] = missing[0] if take[row] < 0 else distinct[u64(take[row])]


def locate(table: Table, position: int) -> Strings:
    """A column's cells as strings, row by row."""
    cells, position, take = _nothing(table.count) if position == ABSENT else table.strings(position)
    strings = locate_in(cells, position)
    if take is None:
        return strings
    return Strings(strings.text, np.append(strings.starts, 0)[take], np.append(strings.ends, 0)[take])


def locate_in(cells: Cells, position: int = 0) -> Strings:
    starts, ends = np.empty((2, len(cells.firsts)), np.int64)
    cell.locate_cells(cells, position, starts, ends)
    return Strings(cells.text, starts, ends)


def first_filled(table: Table, position: int) -> int | None:
    """The first row in which a column is not missing."""
    if table.holds_lists(position) and (items := table.items(position)):
        filled = np.diff(items[0]) > 0
    else:
        filled = read_columns(table, np.array([(NUMBER, 0, position, 0)], WAY))[0].states[0] != cell.MISSING
    return int(filled.argmax()) if filled.any() else None


def describe_fault(name: str, spelled: str, kind: int, state: int, is_feature: bool) -> str:
    found = f"{quoted(spelled)} in column {quoted(name)}"
    if state == cell.INFINITE:
        return f"{found} is infinite, or beyond the limit of 3.4e38"
    if state == cell.AMBIGUOUS and kind == DATE:
        return f"the date {found} could have its day or its month first; say --dates dmy or --dates mdy"
    if state == cell.AMBIGUOUS:
        return f"{found} could have a decimal comma or a thousands separator; say --decimal comma or --decimal point"
    advice = f"; mend it, say --skip-bad-rows, or train with --categorical {quoted(name)}" if is_feature else ""
    return f"{found} is not a {'date like the others' if kind == DATE else 'number'}{advice}"


def reject_faults(rows: Rows, table: Table, ways: Ways, atoms: Atoms, features: int, skip: bool) -> None:
    """The first `features` ways read features; the rest read the label and the like."""
    faulty = (atoms.states >= cell.UNREADABLE) & (ways["kind"] != CATEGORY)[:, None]

    def cause(row: int) -> str:
        column = int(faulty[:, row].argmax())
        kind, _, position, _ = ways[column].item()
        state = int(atoms.states[column, row])
        return describe_fault(table.names[position], table.cell(position, row), kind, state, column < features)

    rows.reject(faulty.any(axis=0), cause, skip=skip)
