"""Refuse a table that parses as an edge list but may be something else."""

import numpy as np
import pandas as pd

from .node_ids import find_list_of_nodes
from .options import ReadOptions
from .rows import OTHER_FORMATS, is_number
from .table import Table

_HEADER_FLAGS = "pass --header to skip it, or --no-header to read it as an edge"
_ADVICE = f"{OTHER_FORMATS}; if it is, name its columns with --source and --target"


def doubt_first_row(table: Table, index: np.ndarray, labels: np.ndarray) -> list[str]:
    """A first row of numbers can be a header. Refuse a likely one, and note a possible one."""
    row, below = table.layout.sample[0], index[:, 1:]
    cells = [cell for cell in row.cells if cell]
    if below.size == 0 or len(cells) < 2 or not all(map(str.isdecimal, cells)):
        return []
    numbers = [int(cell) for cell in cells]
    nodes, edges = numbers[0], numbers[-1]
    if numbers in ([nodes, edges], [nodes, nodes, edges]) and edges == below.shape[1] > 1:
        others = labels[np.unique(below)]
        if len(others) <= nodes and (isinstance(others[0], str) or max(others) <= nodes):
            raise ValueError(f"{row} may be the counts of nodes and edges; {_HEADER_FLAGS}")
    if numbers != list(range(len(cells))) or table.layout.separator == " ":
        return []
    is_repeated = (below == index[:, :1]).all(axis=0).any()
    if is_repeated or not np.isin(below, index[:, 0]).any():
        raise ValueError(f"{row} may be the column numbers that pandas writes; {_HEADER_FLAGS}")
    return [f"line {row.line} is read as an edge: if pandas numbered the columns, pass --header"]


def check_passed_over(
    table: Table, frame: pd.DataFrame, index: np.ndarray, labels: np.ndarray, options: ReadOptions
) -> None:
    """Cells that could be nodes are passed over only where a header or the flags say so."""
    layout, columns = table.layout, table.columns
    for column in frame.columns[frame.columns >= layout.width]:
        table.refuse_first(
            _is_filled(frame[column]),
            f"has more cells than the table's {layout.width} columns; {OTHER_FORMATS}",
        )
    if options.source and options.target:
        return
    if isinstance(labels[0], str) and (name := find_list_of_nodes(labels, ",;|[")):
        raise ValueError(f"{name[:40]!r} looks like a list of other nodes; {_ADVICE}")
    if layout.has_names:
        return
    if isinstance(labels[0], str):
        _check_titles(table, set(labels))
    for column in frame.columns[frame.columns < layout.width]:
        cells = frame[column]
        if cells.dtype.kind in "iufb":
            could_be_nodes = column == 2 and _follows_a_relation(cells, index, labels)
        elif not isinstance(labels[0], str) and (cells != "").all():
            could_be_nodes = False  # text beside numbers
        else:
            values = {str(value).strip() for value in cells.unique()}
            if "" in values and _are_like_nodes(values - {""}, labels, column, columns.weight):
                table.refuse_first(
                    ~_is_filled(cells), f"is cut, or longer rows list more nodes; {_ADVICE}"
                )
            could_be_nodes = _could_be_tails(values - {""}, index, labels, column)
        if could_be_nodes:
            raise ValueError(
                f"{layout.describe(column)} could hold nodes, as in triples; {_ADVICE}"
            )


def _is_filled(cells: pd.Series) -> np.ndarray:
    return (cells.astype(str).str.strip() != "").to_numpy()


def _check_titles(table: Table, names: set[str]) -> None:
    for title in table.layout.titles:
        cells = [cell for cell in title.cells if cell]
        if 2 * sum(cell in names for cell in cells) >= len(cells):
            raise ValueError(f"{title} names nodes, but does not fit the table; {OTHER_FORMATS}")


def _are_like_nodes(values: set[str], labels: np.ndarray, column: int, weight: int | None) -> bool:
    """Whether a column that only some rows fill could go on with their neighbours."""
    if not values or weight not in (None, column):
        return False
    if isinstance(labels[0], str):
        return not all(map(is_number, values)) or not values.isdisjoint(labels)
    return all(map(str.isdecimal, values))


def _could_be_tails(values: set[str], index: np.ndarray, labels: np.ndarray, column: int) -> bool:
    """Text is a mere attribute of the edges if it names no node, and their ends share nodes."""
    if not isinstance(labels[0], str) or all(map(is_number, values)):
        return False
    return not values.isdisjoint(labels) or (column == 2 and not _ends_share_nodes(index))


def _follows_a_relation(cells: pd.Series, index: np.ndarray, labels: np.ndarray) -> bool:
    """As in `1 likes 2`: numbers, a few words, and whole numbers again."""
    if cells.dtype.kind not in "iu" or not isinstance(labels[0], str):
        return False
    is_numeric = np.array([is_number(label) for label in labels])
    if not is_numeric[index[0]].all() or is_numeric[index[1]].any():
        return False
    return np.count_nonzero(~is_numeric) <= cells.nunique()


def _ends_share_nodes(index: np.ndarray) -> bool:
    return bool(np.isin(index[0], index[1]).any())
