"""A table of numbers that is no edge list: a dense matrix, or an edge_index of two rows."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from .arrays import index_edges
from .comments import split_comments
from .content import check_stretches
from .edge_list import read_edge_list
from .edges import Edges
from .layout import commented_header, count_titles
from .limits import MAX_LINE_BYTES, OverLimit, check_counts
from .matrices import matrix_edges, nonzero_entries
from .names import role_of
from .options import ReadOptions
from .rows import SEPARATORS, Row, decimal_mark, filled_lines, is_number, read_rows, separator_in

_SAMPLE_ROWS = 25
# An edge list with more columns than this does not have two rows, or a square of them, by chance.
_FEW_COLUMNS = 8
_ROW_NUMBERS = (["0", "1"], ["1", "2"])  # from pandas and R
_NUMBERED_ROW = re.compile(rb'(0[\t,;|]|"[01]"[\t,;| ])"?\d')


class _Grid(NamedTuple):
    format: str
    separator: str
    above: list[str]  # the columns' names, if they have any
    sample: list[Row]  # the first rows of numbers
    rest: Iterator[Row]  # empty if there are few columns
    margin: int  # 1 if the first column names the rows, else 0
    width: int  # with the margin
    doubts_margin: bool = False


def read_table(text: bytes, options: ReadOptions) -> Edges:
    """As --format says, or else as the table's shape does."""
    if options.format:
        return _read(_find_grid(text, options), options)
    try:
        grid = _find_grid(text, options)
        is_grid = _is_typical(grid, options)
    except OverLimit:
        raise
    except ValueError:
        is_grid = False
    if is_grid:  # unless its comments declare edges
        comments, _ = split_comments(text)
        header = commented_header(comments, grid.separator, grid.width, options)
        is_grid = not (comments.konect_kind or comments.promised_edges or header)
    if is_grid and grid.width <= 3:
        raise ValueError(
            f"the table's shape fits two formats; pass --format {grid.format}, "
            "or --format edge_list if each row is one edge"
        )
    return _read(grid, options) if is_grid else read_edge_list(text, options)


def _find_grid(text: bytes, options: ReadOptions) -> _Grid:
    lines = list(islice(filled_lines(text), _SAMPLE_ROWS))
    if len(lines) not in (2, 3, 4):  # An edge_index has long rows, below a title and a header.
        check_stretches(text, b"\n", MAX_LINE_BYTES, "a row")
    if not lines:
        raise ValueError("the file has no matrix, only comments or empty rows")
    separator = separator_in(*lines[-3:])
    check_counts(edges=lines[-1].count(separator.encode()))
    rest = read_rows(text, separator)
    rows = list(islice(rest, _SAMPLE_ROWS))
    titles = count_titles(rows)
    rows = rows[titles:]
    width = len(rows[-1].cells) - all(row.cells[-1] == "" for row in rows)
    height = sum(1 for _ in islice(filled_lines(text), titles, titles + width + 2))

    has_header = _is_header(rows, width, height, separator)
    has_header = height > 2 and (has_header if options.header is None else options.header)
    above, sample = list(filter(None, rows[0].cells)) * has_header, rows[has_header:]
    above = above if len(above) > 1 else []  # a count
    size, corners = height - has_header, [row.cell(0) for row in sample]
    if size == 2 and options.format != "matrix" and (options.format or width > 2 + has_header):
        margin = list(map(role_of, corners)) == ["source", "target"]
        if corners in _ROW_NUMBERS:
            margin = len(above) == width - 1 if has_header else bool(options.header)
        doubt = corners in _ROW_NUMBERS and not above and bool(_NUMBERED_ROW.match(lines[-2]))
        return _Grid("edge_index", separator, above, sample, rest, margin, width, doubt)
    if options.format == "edge_index":
        raise ValueError("an edge_index is two rows of as many numbers: sources, then targets")
    if width - size not in (0, bool(above or options.format) or not any(map(is_number, corners))):
        count = "more" if size > width else f"{size:,}"
        raise ValueError(f"the table is not square: it has {width:,} columns, but {count} rows")
    return _Grid("matrix", separator, above[-size:], sample, rest, width - size, width)


def _is_header(rows: list[Row], width: int, height: int, separator: str) -> bool:
    corner, *names = cells = rows[0].cells[:width]
    if any(name and not is_number(name) for name in names):
        return True
    if separator != " " and height != width and cells == list(map(str, range(width))):
        return True  # pandas numbers the columns.
    has_corner = len(cells) < width or (not is_number(corner) and is_number(rows[-1].cell(0)))
    return has_corner and len(set(cells) - {""}) >= width - 1


def _is_typical(grid: _Grid, options: ReadOptions) -> bool:
    """Whether its width, its names or its values tell the table from a short edge list."""
    beside = {row.cell(0) for row in grid.sample if not is_number(row.cell(0))}
    if grid.margin and len(beside) == len(grid.sample) > 1 and beside <= set(grid.above):
        return is_number(grid.sample[-1].cell(1) or "0")
    has_names = not (grid.margin or all(map(is_number, grid.above)))
    if (has_names and grid.format == "edge_index") or any(map(role_of, grid.above)):
        return False
    if not 3 <= grid.width - grid.margin <= _FEW_COLUMNS:
        last = filter(None, grid.sample[-1].cells[grid.margin : 100])
        return grid.width > _FEW_COLUMNS and all(map(is_number, last))
    values = np.array(list(_numbers(grid, options, [])))
    if grid.format == "edge_index":
        return np.array_equal(np.unique(values), np.arange(len(np.unique(values))))
    if (values != values.round()).any(axis=0).tolist() == [False, False, True]:
        return False  # two ids and a weight
    diagonal = values.diagonal()
    is_similarity = np.array_equal(values, values.T) and (diagonal == diagonal[0]).all()
    return bool(not diagonal.any() or is_similarity or np.isin(values, [0, 1]).all())


def _read(grid: _Grid, options: ReadOptions) -> Edges:
    kind = f"{grid.format} separated by {SEPARATORS[grid.separator]} (--format)"
    kind += "; first row: names (--no-header)" if grid.above else ""
    if grid.format == "edge_index":
        options.refuse_columns("an edge_index")
        if grid.doubts_margin and options.header is None:
            raise ValueError(
                "column 1 may be the row numbers that pandas or R writes; "
                "pass --header to skip it, or --no-header to read it as an edge"
            )
        ids = np.array(list(_numbers(grid, options, [])))
        return index_edges(ids, None, None, [kind], bool(options.bipartite))
    beside: list[str] = []
    matrix = nonzero_entries(_numbers(grid, options, beside), grid.width - grid.margin)
    names = _name_nodes(beside * grid.margin, grid.above, len(beside))
    if names and grid.above:
        column_of = {name: i for i, name in enumerate(grid.above)}
        matrix = matrix[:, [column_of[name] for name in names]].sorted_indices()
    return matrix_edges(matrix, kind, options, names=names)


def _name_nodes(beside: list[str], above: list[str], size: int) -> list[str]:
    numbered = [[str(first + i) for i in range(size)] for first in (0, 1)]
    if beside in numbered and above and not any(map(is_number, above)):
        beside = []  # pandas and R number the rows that have no names.
    names = beside or above
    if names and len(set(names) - {""}) != size:
        raise ValueError(f"the matrix needs {size:,} different names, or has lost a row")
    if missing := set(names).difference(above or names):
        raise ValueError(
            f"the row {min(missing)[:40]!r} has no column of that name, so the table is not a "
            "graph's adjacency matrix; save it with a row for each edge"
        )
    return names


def _numbers(grid: _Grid, options: ReadOptions, corners: list[str]) -> Iterator[np.ndarray]:
    """Row by row, so that a large matrix costs memory only for its edges. Fills `corners`."""
    sampled = [(row, cell) for row in grid.sample for cell in row.cells[grid.margin : 1000]]
    decimal = options.decimal or decimal_mark(sampled, grid.separator)
    blank = "0" if grid.format == "matrix" else ""
    for row in chain(grid.sample, grid.rest):
        if len(row.cells) < grid.width or any(row.cells[grid.width :]):
            raise ValueError(f"{row} has {len(row.cells):,} cells, and not {grid.width:,}")
        cells = [cell or blank for cell in row.cells[grid.margin : grid.width]]
        if decimal == ",":
            cells = [cell.translate(str.maketrans(",.", ".,")) for cell in cells]
        corners.append(row.cell(0))
        try:
            yield np.array(cells, dtype=np.float64)
        except ValueError as error:
            raise ValueError(
                f"{row} has a cell that is not a number written like 1234{decimal}5; see --decimal"
            ) from error
