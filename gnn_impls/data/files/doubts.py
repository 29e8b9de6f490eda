"""Refuse a table that parses as an edge list but may be something else."""

import numpy as np
import pandas as pd

from .names import name_two_kinds
from .node_ids import find_list_of_nodes
from .options import ReadOptions
from .rows import HEADER_OR_EDGE, SAY_THE_LAYOUT, is_number
from .table import Table, is_filled

_HANDFUL = 50  # of relations


def doubt_first_row(table: Table, index: np.ndarray, labels: np.ndarray) -> None:
    """With no flag and no known names, the first row may still be a header."""
    row, below = table.layout.sample[0], index[:, 1:]
    is_new = not ((below == index[0, 0]).any() or (below == index[1, 0]).any())
    first, *rest = (list(map(is_number, each.cells[:2])) for each in table.layout.sample)
    is_unlike = bool(rest) and first not in rest
    if is_new and (is_unlike or not any(map(is_number, row.cells))):
        raise ValueError(f"{row} {HEADER_OR_EDGE}")
    cells = [cell for cell in row.cells if cell]
    if not rest or len(cells) < 2 or not all(map(str.isdecimal, cells)):
        return
    nodes, *_, edges = numbers = [int(cell) for cell in cells]
    if numbers in ([nodes, edges], [nodes, nodes, edges]) and edges == below.shape[1] > 1:
        others = labels[np.unique(below)]
        if len(others) <= nodes and (isinstance(others[0], str) or max(others) <= nodes):
            raise ValueError(f"{row} has the counts of nodes and edges, so {HEADER_OR_EDGE}")
    counts_up = numbers == list(range(len(cells))) and table.layout.separator != " "
    if counts_up and (is_new or (below == index[:, :1]).all(axis=0).any()):
        raise ValueError(f"{row} is how pandas numbers columns, so {HEADER_OR_EDGE}")


def doubt_one_kind(names: list[str], index: np.ndarray, labels: np.ndarray) -> None:
    """Under a header such as `user,item`, the same number in both columns may be two nodes."""
    if len(names) < 2 or not all(names) or not name_two_kinds(*names):
        return
    is_source, is_target = (np.bincount(end, minlength=len(labels)) > 0 for end in index)
    for label in labels[is_source & is_target]:
        if is_number(str(label)):
            raise ValueError(
                f"{label} is both a {names[0][:40]!r} and a {names[1][:40]!r}; pass --bipartite "
                "if those are two nodes, or --no-bipartite if they are one"
            )


def doubt_columns(
    table: Table, frame: pd.DataFrame, index: np.ndarray, labels: np.ndarray, options: ReadOptions
) -> None:
    """Cells that could be nodes are passed over only where a header or the flags say so."""
    if options.source and options.target:
        return
    if isinstance(labels[0], str) and (name := find_list_of_nodes(labels, ",;|[")):
        raise ValueError(f"{name[:40]!r} looks like a list of other nodes. {SAY_THE_LAYOUT}")
    for column in [] if table.layout.header else frame.columns:
        cells = frame[column]
        if cells.dtype.kind not in "iufb" and (filled := is_filled(cells)).any():
            table.refuse_first(~filled, f"is cut, or longer rows list more nodes. {SAY_THE_LAYOUT}")
        is_named = options.weight and column == table.columns.weight
        if not is_named and _could_be_targets(cells, column, index, labels):
            counts = ", ".join(f"{len(pd.unique(each)):,}" for each in (*index, cells))
            raise ValueError(
                f"column {column + 1} could hold nodes, as in triples with a relation: the first "
                f"two columns and this one have {counts} different values. {SAY_THE_LAYOUT}"
            )


def _could_be_targets(cells: pd.Series, column: int, index: np.ndarray, labels: np.ndarray) -> bool:
    first, second = (labels[np.bincount(end, minlength=len(labels)) > 0] for end in index)
    if cells.dtype.kind not in "iufb":  # Text that names a node, or follows ends that share none.
        names = {str(value).strip() for value in cells.unique()} - {""}
        if not isinstance(labels[0], str) or all(map(is_number, names)):
            return False
        ends_are_apart = len(first) + len(second) == len(labels)
        return not names.isdisjoint(labels) or (column == 2 and ends_are_apart)
    if column != 2 or (cells % 1 != 0).any():
        return False
    values, (relations, heads) = cells.unique(), sorted([first, second], key=len)
    if not any(map(is_number, map(str, second))) and all(map(is_number, map(str, first))):
        return len(second) <= len(values)  # as in `1 likes 2`
    # Weights can be as many as the nodes, so the relations must be far fewer, or the values nodes.
    nodes = min(len(heads), len(values))
    is_handful = len(relations) <= min(_HANDFUL, nodes / 2)
    shared = is_handful and len({str(int(value)) for value in values} & set(map(str, heads)))
    return 10 * len(relations) <= nodes or 2 * shared > nodes
