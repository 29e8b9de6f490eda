"""The graph in arrays that machine-learning code saved: an edge_index or a dense matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .edges import Edges
from .limits import MAX_NODES, check_counts
from .matrices import check_real, dense_edges
from .node_ids import node_positions
from .options import ReadOptions

ALONE = "the array"  # the name of an array that was saved by itself
_FORMATS_BY_NAME = {
    "edge_index": ("edge_index", "edge_list"),
    "edges": ("edge_index", "edge_list"),
    "adj": ("matrix",),
    "arr_0": ("edge_index", "edge_list", "matrix"),  # numpy.savez's name for its first array
    ALONE: ("edge_index", "edge_list", "matrix"),
}
_WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
_ROW_PER_NODE = ("x", "node_features", "node_feat", "pos")


class Arrays(NamedTuple):
    """A file's arrays by name. Their shapes are known before any is loaded."""

    kind: str
    shapes: dict[str, tuple[int, ...]]
    load: Callable[[str], np.ndarray]


def array_edges(arrays: Arrays, options: ReadOptions) -> Edges:
    name = next((name for name in _FORMATS_BY_NAME if name in arrays.shapes), None)
    if name is None or (name == "arr_0" and len(arrays.shapes) > 1):
        raise ValueError(
            f"expected an array named edge_index, edges or adj, or a SciPy sparse matrix, "
            f"but this {arrays.kind} file holds {list(arrays.shapes)[:8]}"
        )
    shape = arrays.shapes[name]
    layout = _layout(name, shape, options)
    if layout == "matrix":
        kind = f"{arrays.kind}, dense matrix"
        return dense_edges(_load_real(arrays, name), range(shape[0]), kind, options)

    options.refuse_columns("an edge_index", has_attributes=True)
    count = shape[layout == "edge_index"]
    check_counts(edges=count)
    nodes, nodes_from = _count_nodes(arrays)
    weight, weight_from = _weights(arrays, count, options)
    notes = [
        f"{arrays.kind}, {name} {list(shape)} with an edge in each "
        + ("column" if layout == "edge_index" else "row"),
        f"nodes: {nodes_from or 'up to the largest index'}, weight: {weight_from or 'none'}",
    ]
    if ignored := [each for each in arrays.shapes if each not in (name, nodes_from, weight_from)]:
        notes.append("ignored: " + ", ".join(ignored[:12]))
    ids = _load_real(arrays, name)
    edges = index_edges(ids if layout == "edge_index" else ids.T, nodes, weight, notes)
    if count and not options.undirected and (edges.index[0] < edges.index[1]).all():
        notes.append("every edge runs to a higher node, so the graph may need --undirected")
    return edges


def index_edges(
    ids: np.ndarray, nodes: int | None, weight: np.ndarray | None, notes: list[str]
) -> Edges:
    """As in PyG, ids [2, E] are positions: a number that no edge uses is an isolated node."""
    if nodes is None:
        nodes = int(np.nan_to_num(ids.max(), posinf=0).item() + 1) if ids.size else 0
        if nodes > MAX_NODES:
            raise ValueError(
                f"the index {nodes - 1:.15g} puts the nodes over the limit of {MAX_NODES:,}; "
                "ids with large gaps are read from an edge list as text"
            )
    return Edges(node_positions(ids, range(max(nodes, 0))), weight, range(nodes), notes)


def _layout(name: str, shape: tuple[int, ...], options: ReadOptions) -> str:
    rows, columns = shape if len(shape) == 2 else (-1, -2)
    fits = {"edge_index": rows == 2, "edge_list": columns == 2, "matrix": rows == columns}
    if options.format:
        if not fits.get(options.format):
            raise ValueError(f"{name} is {list(shape)}, which --format {options.format} is not")
        return options.format
    layouts = [layout for layout in _FORMATS_BY_NAME[name] if fits[layout]]
    if not layouts:
        raise ValueError(
            f"{name} is {list(shape)}, but edges are [2, E] or [E, 2], and a matrix is [N, N]"
        )
    if len(layouts) > 1 and name != "edge_index":
        raise ValueError(
            f"{name} is [2, 2]; pass --format edge_index if its columns are edges, "
            "edge_list if its rows are, or matrix"
        )
    return layouts[0]


def _count_nodes(arrays: Arrays) -> tuple[int | None, str | None]:
    """The number of nodes if the file gives it, and the array that does."""
    if arrays.shapes.get("num_nodes") in ((), (1,)):
        name, count = "num_nodes", _load_real(arrays, "num_nodes").item()
        if count < 0 or count % 1 != 0:
            raise ValueError(f"num_nodes is {count}, which is not a count")
    elif names := [name for name in _ROW_PER_NODE if arrays.shapes.get(name)]:
        name, count = names[0], arrays.shapes[names[0]][0]
    else:
        return None, None
    check_counts(nodes=int(count))
    return int(count), name


def _weights(
    arrays: Arrays, count: int, options: ReadOptions
) -> tuple[np.ndarray | None, str | None]:
    name = options.weight or next((name for name in _WEIGHTS if name in arrays.shapes), None)
    if name is None or options.ignore_weights:
        return None, None
    if name not in arrays.shapes:
        raise ValueError(f"--weight {name!r} is none of the arrays {list(arrays.shapes)[:12]}")
    if arrays.shapes[name] not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} is {list(arrays.shapes[name])}, not one number for each of the {count:,} "
            "edges; see --weight and --ignore-weights"
        )
    return _load_real(arrays, name).ravel(), name


def _load_real(arrays: Arrays, name: str) -> np.ndarray:
    array = arrays.load(name)
    check_real(array.dtype, name)
    return array
