"""METIS: a line of counts, then a line for each node that lists its neighbours."""

import io
import re

import numpy as np

from .comments import COMMENT_LINE
from .edges import Edges, weight_notes
from .limits import check_counts
from .node_ids import node_positions
from .options import ReadOptions

# Nodes, edges, flags for node sizes, node weights and edge weights, and weights per node.
_HEADER = re.compile(rb"\s*(\d{1,18})\s+(\d{1,18})(?:\s+([01]{1,3})(?:\s+(\d{1,9}))?)?\s*")
_OR_ELSE = "if the file is an edge list and not METIS, pass --format edge_list"


def read_metis(text: bytes, options: ReadOptions) -> Edges:
    options.refuse_columns("METIS")
    lines = (each for each in enumerate(io.BytesIO(text), 1) if not COMMENT_LINE.match(each[1]))
    start, first = next((each for each in lines if each[1].strip()), (1, b""))
    if not (header := _HEADER.fullmatch(first)):
        raise ValueError(f"line {start} is not the counts of nodes and edges; {_OR_ELSE}")
    nodes, promised = int(header[1]), int(header[2])
    check_counts(nodes, 2 * promised)
    sizes, node_weights, edge_weights = map(int, (header[3] or b"").decode().zfill(3))
    skipped = sizes + node_weights * max(int(header[4] or 1), 1)
    step = 1 + edge_weights

    rows, found = [np.empty(0)], 0  # A blank line is a node without neighbours.
    for node, (number, line) in enumerate(lines):
        cells = line.split()[skipped:]
        found += len(cells) // step
        if cells and (node >= nodes or found > 2 * promised):
            raise ValueError(
                f"line {number} is beyond the {nodes:,} nodes and {promised:,} edges "
                f"that line {start} promises; {_OR_ELSE}"
            )
        try:
            rows.append(np.array(cells, dtype=np.float64).reshape(-1, step).ravel())
        except ValueError as error:
            what = "pairs of a neighbour and a weight" if edge_weights else "neighbours"
            raise ValueError(f"line {number} is not a list of {what}; {_OR_ELSE}") from error

    labels = range(1, nodes + 1)
    values = np.concatenate(rows)
    source = np.repeat(np.arange(len(rows) - 1), [len(row) // step for row in rows[1:]])
    if 2 * promised not in (found, found + np.count_nonzero(source + 1 == values[::step])):
        raise ValueError(
            f"line {start}: the header promises {promised:,} edges, each listed at both ends, "
            f"but the file lists {found:,} neighbours; {_OR_ELSE}"
        )
    target = node_positions(values[::step], labels)
    if not np.array_equal(np.sort(source * nodes + target), np.sort(target * nodes + source)):
        raise ValueError(f"not every edge is listed at both of its ends; {_OR_ELSE}")
    weight = values[1::2] if edge_weights and not options.ignore_weights else None
    notes = ["METIS (--format)", *weight_notes(None if weight is None else "after each neighbour")]
    if skipped:
        notes.append("ignored: the nodes' own sizes and weights")
    return Edges(np.stack([source, target]), weight, labels, notes)
