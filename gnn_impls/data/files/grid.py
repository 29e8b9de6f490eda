"""Tables of numbers that are no edge lists: a dense matrix, or an edge_index of two rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..options import ReadOptions
from .arrays import matrix_edges, nonzero_entries
from .columns import commented_header, count_titles, decimal_mark, role_of
from .content import MAX_LINE_BYTES, OverLimit, check_counts, check_stretches
from .edge_list import read_edge_list
from .edges import FileEdges, Sides, node_positions
from .rows import SEPARATORS, Row, filled_lines, is_number, read_comments, read_rows, separator_in

_SAMPLE_ROWS = 25
# An edge list with more columns than this does not have two rows, or a square of them, by chance.
_FEW_COLUMNS = 8
_ROW_NUMBERS = (["0", "1"], ["1", "2"])  # from pandas and R
_NUMBERED_ROW = re.compile(rb'(0[\t,;|]|"[01]"[\t,;| ])"?\d')


class _Grid(NamedTuple):
    text: bytes
    format: str  # matrix or edge_index
    separator: str
    column_names: list[str]
    sample: list[Row]  # the first rows of numbers
    columns: range  # those of the numbers. It starts at 1 if the rows have names.


def read_table(text: bytes, options: ReadOptions) -> FileEdges:
    """Read a matrix, an edge_index or an edge list, as --format says or else the table's shape."""
    try:
        grid = _find_grid(text, options)
        is_grid = options.format or _is_plainly_a_grid(grid, options)
    except ValueError as error:
        if options.format or isinstance(error, OverLimit):
            raise
        is_grid = False
    if not is_grid:
        return read_edge_list(text, options)
    if grid.columns.stop <= 3 and not options.format:
        raise ValueError(
            f"the table's shape fits two formats; pass --format {grid.format}, "
            "or --format edge_list if each row is one edge"
        )
    kind = f"{grid.format} separated by {SEPARATORS[grid.separator]} (--format)"
    kind += "; first row: names (--no-header)" if grid.column_names else ""
    return (_read_matrix if grid.format == "matrix" else _read_edge_index)(grid, kind, options)


def _find_grid(text: bytes, options: ReadOptions) -> _Grid:
    """Measure the table, and raise unless it has two rows or is square."""
    lines = list(islice(filled_lines(text), _SAMPLE_ROWS))
    if not lines:
        raise ValueError("the file has no matrix, only comments or empty rows")
    if len(lines) not in (2, 3, 4):  # An edge_index has long rows, below a title and a header.
        check_stretches(text, b"\n", MAX_LINE_BYTES, "a row")
    separator = separator_in(*lines[-3:])
    check_counts(edges=lines[-1].count(separator.encode()))
    rest = read_rows(text, separator)
    rows = list(islice(rest, _SAMPLE_ROWS))
    rows = rows[count_titles(rows) :]
    width = len(rows[-1].cells) - all(row.cells[-1] == "" for row in rows)
    height = len(rows) + sum(1 for _ in islice(rest, width + 2))  # Enough to see if it is square.

    has_header = (
        _is_header(rows, width, height, separator) if options.header is None else options.header
    )
    has_header = has_header and height > 2
    names = [cell for cell in rows[0].cells if cell and has_header]
    names = names if len(names) > 1 else []  # A single cell is a count.
    sample, height = rows[has_header:], height - has_header
    first_column = [row.cell(0) for row in sample]

    if height == 2 and options.format != "matrix" and (options.format or width > 2 + has_header):
        has_row_names = list(map(role_of, first_column)) == ["source", "target"]
        if first_column in _ROW_NUMBERS:
            has_row_names = len(names) == width - 1 if has_header else bool(options.header)
        return _Grid(text, "edge_index", separator, names, sample, range(has_row_names, width))
    if options.format == "edge_index":
        raise ValueError("an edge_index is two rows of as many numbers: sources, then targets")
    may_have_row_names = names or options.format or not any(map(is_number, first_column))
    if width != height and not (width == height + 1 and may_have_row_names):
        count = "more" if height > width else f"{height:,}"
        raise ValueError(f"the table is not square: it has {width:,} columns, but {count} rows")
    return _Grid(text, "matrix", separator, names[-height:], sample, range(width - height, width))


def _is_header(rows: list[Row], width: int, height: int, separator: str) -> bool:
    """Whether the first row has text, pandas' numbers, or an empty corner before distinct ids."""
    corner, *names = cells = rows[0].cells[:width]
    if any(name and not is_number(name) for name in names):
        return True
    if separator != " " and height != width and cells == list(map(str, range(width))):
        return True
    has_corner = len(cells) < width or (not is_number(corner) and is_number(rows[-1].cell(0)))
    return has_corner and len(set(cells) - {""}) >= width - 1


def _is_plainly_a_grid(grid: _Grid, options: ReadOptions) -> bool:
    """Whether its names, its width or its values tell the table from a short edge list."""
    comments, (start, width) = read_comments(grid.text), (grid.columns.start, grid.columns.stop)
    header = commented_header(grid.text, grid.separator, width, options)
    if comments.konect_kind or comments.promised_edges or header:
        return False
    row_names = {row.cell(0) for row in grid.sample if not is_number(row.cell(0))}
    if start and len(row_names) == len(grid.sample) > 1 and row_names <= set(grid.column_names):
        return is_number(grid.sample[-1].cell(1) or "0")
    has_words = not (start or all(map(is_number, grid.column_names)))
    if (has_words and grid.format == "edge_index") or any(map(role_of, grid.column_names)):
        return False
    if not 3 <= len(grid.columns) <= _FEW_COLUMNS:
        last_row = filter(None, grid.sample[-1].cells[start:100])
        return width > _FEW_COLUMNS and all(map(is_number, last_row))

    values = np.array(list(_numbers(grid, options, [])))
    if grid.format == "edge_index":  # It uses every number from 0 up.
        return np.array_equal(np.unique(values), np.arange(len(np.unique(values))))
    if (values != values.round()).any(axis=0).tolist() == [False, False, True]:
        return False  # two ids and a weight
    diagonal = values.diagonal()
    is_similarity = np.array_equal(values, values.T) and (diagonal == diagonal[0]).all()
    return bool(not diagonal.any() or is_similarity or np.isin(values, [0, 1]).all())


def _read_edge_index(grid: _Grid, kind: str, options: ReadOptions) -> FileEdges:
    options.refuse_columns("an edge_index")
    counts_rows = [row.cell(0) for row in grid.sample] in _ROW_NUMBERS and not grid.column_names
    is_open = counts_rows and options.header is None
    if is_open and _NUMBERED_ROW.match([*filled_lines(grid.text)][-2]):
        raise ValueError(
            "column 1 may be the row numbers that pandas or R writes; "
            "pass --header to skip it, or --no-header to read it as an edge"
        )
    ids = np.array(list(_numbers(grid, options, [])))
    index, labels = node_positions(ids, None, bipartite=options.bipartite)
    return FileEdges(index, None, labels, [kind])


def _read_matrix(grid: _Grid, kind: str, options: ReadOptions) -> FileEdges:
    """The nodes take the names beside the rows or above the columns, which may be in any order."""
    first_column: list[str] = []
    above, size = grid.column_names, len(grid.columns)
    matrix = nonzero_entries(_numbers(grid, options, first_column), size)
    # pandas and R number the rows that have no names.
    is_numbered = first_column in ([str(first + i) for i in range(size)] for first in (0, 1))
    has_row_names = grid.columns.start and not (
        is_numbered and above and not any(map(is_number, above))
    )
    names = first_column if has_row_names else above
    if names and len(set(names) - {""}) != size:
        raise ValueError(f"the matrix needs {size:,} different names, or has lost a row")
    if missing := set(names).difference(above or names):
        raise ValueError(
            f"the row {min(missing)[:40]!r} has no column of that name, so the table is not a "
            "graph's adjacency matrix; save it with a row for each edge"
        )
    if above:
        column_of = {name: i for i, name in enumerate(above)}
        matrix = matrix[:, [column_of[name] for name in names]].sorted_indices()
    edges, labels = matrix_edges(matrix, kind, options), np.array(names, object)
    named = replace(edges, labels=Sides(labels, labels) if options.bipartite else labels)
    return named if names else edges


def _numbers(grid: _Grid, options: ReadOptions, first_column: list[str]) -> Iterator[np.ndarray]:
    """Yield row by row, so that a matrix costs memory only for its edges. Fills `first_column`."""
    start, width = grid.columns.start, grid.columns.stop
    sampled = [(row, cell) for row in grid.sample for cell in row.cells[start:1000]]
    decimal = options.decimal or decimal_mark(sampled, grid.separator)
    blank = "0" if grid.format == "matrix" else ""
    for row in read_rows(grid.text, grid.separator, grid.sample[0].line):
        if len(row.cells) < width or any(row.cells[width:]):
            raise ValueError(f"{row} has {len(row.cells):,} cells, and not {width:,}")
        cells = [cell or blank for cell in row.cells[start:width]]
        if decimal == ",":
            cells = [cell.translate(str.maketrans(",.", ".,")) for cell in cells]
        first_column.append(row.cell(0))
        try:
            yield np.array(cells, dtype=np.float64)
        except ValueError as error:
            raise ValueError(
                f"{row} has a cell that is not a number written like 1234{decimal}5; see --decimal"
            ) from error
