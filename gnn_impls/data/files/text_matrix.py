"""A dense adjacency matrix as text, with or without the nodes' names above and beside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile

import numpy as np

from .content import check_stretches
from .edges import Edges, Labels
from .fit import FEW_COLUMNS, Fit
from .layout import role_of
from .limits import MAX_LINE_BYTES
from .matrices import dense_edges
from .options import ReadOptions
from .rows import (
    MAX_TITLE_ROWS,
    SEPARATORS,
    Row,
    decimal_mark,
    filled_lines,
    is_number,
    read_rows,
    separator_in,
)

_SAMPLE_ROWS = MAX_TITLE_ROWS + 5
_DECIMAL_COMMAS = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class _Square:
    text: bytes
    separator: str
    titles: list[Row]
    header: Row | None
    sample: list[Row]  # the first rows of numbers
    size: int
    margin: int  # 1 if the first column names the rows, else 0

    def rows(self) -> Iterator[Row]:
        first = self.sample[0].line
        return (row for row in read_rows(self.text, self.separator) if row.line >= first)


def read_text_matrix(text: bytes, options: ReadOptions) -> Edges:
    square = _find_square(text, options)
    labels, columns = _name_nodes(square)
    kind = f"dense matrix separated by {SEPARATORS[square.separator]}"
    if square.header:
        kind += f"; names on line {square.header.line}"
    if square.titles:
        kind += "; skipped as a title: " + ", ".join(map(str, square.titles))
    return dense_edges((row[columns] for row in _values(square, options)), labels, kind, options)


def fit_matrix(text: bytes, options: ReadOptions) -> Fit | None:
    try:
        square = _find_square(text, options)
        has_names_twice = _has_names_twice(square)
        values = list(islice(_values(square, options), 0 if has_names_twice else FEW_COLUMNS))
    except ValueError:
        return None
    has_roles = square.header is not None and any(map(role_of, square.header.cells))
    if (square.size < 3 or has_roles) and not has_names_twice:
        return None
    is_likely = has_names_twice or square.size > FEW_COLUMNS or _is_typical(np.array(values))
    read = partial(read_text_matrix, text, options)
    return Fit("matrix", square.size + square.margin, is_likely, read)


def _has_names_twice(square: _Square) -> bool:
    """Whether the names beside the rows stand above the columns too, with numbers between."""
    names = {row.cell(0) for row in square.sample}
    if not (square.header and square.margin) or not len(names) == len(square.sample) > 1:
        return False
    has_numbers = is_number(square.sample[-1].cell(1) or "0")
    return has_numbers and names <= set(square.header.cells) and not any(map(is_number, names))


def _is_typical(matrix: np.ndarray) -> bool:
    if len(matrix) == 3 and (matrix != matrix.round()).any(axis=0).tolist() == [False, False, True]:
        return False  # two ids and a weight
    diagonal = matrix.diagonal()
    is_similarity = np.array_equal(matrix, matrix.T) and (diagonal == diagonal[0]).all()
    return bool(not diagonal.any() or is_similarity or np.isin(matrix, [0, 1]).all())


def _find_square(text: bytes, options: ReadOptions) -> _Square:
    check_stretches(text, b"\n", MAX_LINE_BYTES, "a row of a matrix")
    lines = list(islice(filled_lines(text), _SAMPLE_ROWS))
    separator = separator_in(*lines[-3:])
    rows = list(islice(read_rows(text, separator), _SAMPLE_ROWS))
    if not rows:
        raise ValueError("the file has no matrix, only comments or empty rows")
    titles = list(takewhile(lambda row: _is_title(row, rows[-1]), rows[:-1]))
    rows = rows[len(titles) :]
    width = len(rows[-1].cells) - all(row.cells[-1] == "" for row in rows)
    height = sum(1 for _ in islice(filled_lines(text), len(titles), len(titles) + width + 2))

    has_header = _is_header(rows, width, height) if options.header is None else options.header
    header, sample = (rows[0], rows[1:]) if has_header else (None, rows)
    size = height - has_header
    has_words = not any(is_number(row.cell(0)) for row in sample)
    has_names = has_header or has_words or options.format == "matrix"
    if not sample or width - size not in (0, has_names):
        count = "more" if size > width else f"{size:,}"
        raise ValueError(f"the table is not square: it has {width:,} columns, but {count} rows")
    return _Square(text, separator, titles, header, sample, size, width - size)


def _is_title(row: Row, last: Row) -> bool:
    filled = [cell for cell in row.cells if cell]
    is_text = row.cell(0) != "" and not is_number(row.cell(0))
    fits = 0 <= len(last.cells) - len(row.cells) <= 1 and len(filled) >= len(last.cells) - 2
    return is_text and (len(filled) == 1 or not (fits or any(map(is_number, row.cells[1:3]))))


def _is_header(rows: list[Row], width: int, height: int) -> bool:
    corner, *names = rows[0].cells
    if any(name and not is_number(name) for name in names):
        return height > width or not is_number(corner)
    if height == width + 1:  # pandas numbers the columns
        return rows[0].cells[:width] == [str(i) for i in range(width)]
    # Numbers as names: the corner is no number or, from R, missing, and the rows have them too.
    beside = [row.cell(0) for row in rows[1:]]
    if len(rows[0].cells) == width - 1:
        names = rows[0].cells
    elif is_number(corner):
        return False
    return "" not in beside and len(set(beside) & set(names)) == len(beside)


def _name_nodes(square: _Square) -> tuple[Labels, np.ndarray | slice]:
    """The labels, and the order that brings a row's columns into that of the rows."""
    beside = [row.cell(0) for row in square.rows()] if square.margin else []
    above = square.header.cells if square.header else []
    above = (above if above[-1:] != [""] else above[:-1])[-square.size :]
    numbered = [[str(first + i) for i in range(square.size)] for first in (0, 1)]
    if beside in numbered and above and not any(map(is_number, above)):
        beside = []  # pandas and R number the rows that have no names.
    names = beside or above
    if not names:
        return range(square.size), slice(None)
    if len(set(names) - {""}) != square.size:
        raise ValueError(
            f"the matrix needs {square.size:,} different names for its nodes, or has lost a row"
        )
    column_of = {name: i for i, name in enumerate(above or names)}
    if missing := [name for name in names if name not in column_of]:
        raise ValueError(
            f"the row {missing[0][:40]!r} has no column of that name, "
            "so the table is not a graph's adjacency matrix"
        )
    return np.array(names, dtype=object), np.array([column_of[name] for name in names])


def _values(square: _Square, options: ReadOptions) -> Iterator[np.ndarray]:
    """Row by row, so that a large matrix costs memory only for its edges. A blank is zero."""
    end = square.margin + square.size
    sampled = [(row, cell) for row in square.sample for cell in row.cells[square.margin :]]
    decimal = options.decimal or decimal_mark(sampled, square.separator)
    for row in square.rows():
        if len(row.cells) < end or any(row.cells[end:]):
            raise ValueError(f"{row} has {len(row.cells):,} cells, but the matrix needs {end:,}")
        cells = [cell or "0" for cell in row.cells[square.margin : end]]
        if decimal == ",":
            cells = [cell.translate(_DECIMAL_COMMAS) for cell in cells]
        try:
            yield np.array(cells, dtype=np.float64)
        except ValueError as error:
            raise ValueError(
                f"{row} has a cell that is not a number written like 1234{decimal}5; see --decimal"
            ) from error
