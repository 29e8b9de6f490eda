"""The graph in arrays that machine-learning code saved: an edge_index or a dense matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .edges import Edges, Sides, weight_notes
from .limits import MAX_NODES, check_counts
from .matrices import check_real, matrix_edges
from .node_ids import node_positions
from .options import ReadOptions

ALONE = "the array"  # the name of an array that was saved by itself
_EDGES = ("edge_index", "edge_list")
_FORMATS_BY_NAME = {"edge_index": _EDGES, "edges": _EDGES, "adj": ("matrix",)}
_WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
_ROW_PER_NODE = ("x", "node_features", "node_feat", "pos", "feat", "n_id", "node_type", "batch")


class Arrays(NamedTuple):
    """A file's arrays by name. Their shapes are known before any is loaded."""

    kind: str
    shapes: dict[str, tuple[int, ...]]
    load: Callable[[str], np.ndarray]

    def real(self, name: str) -> np.ndarray:
        check_real((array := self.load(name)).dtype, name)
        return array


def array_edges(arrays: Arrays, options: ReadOptions) -> Edges:
    known = [name for name in _FORMATS_BY_NAME if name in arrays.shapes][:1]
    alone = [name for name in (ALONE, "arr_0") if [name] == list(arrays.shapes)]  # from savez
    name = options.choose_part("edge_index or matrix", list(arrays.shapes), known or alone)
    shape = arrays.shapes[name]
    layout = _layout(name, shape, options)
    if layout == "matrix":
        return matrix_edges(arrays.real(name), f"{arrays.kind}, {name}", options)

    options.refuse_columns("an edge_index", has_attributes=True)
    count = shape[layout == "edge_index"]
    check_counts(edges=count)
    nodes, nodes_from = _count_nodes(arrays)
    weight_from = _weights_name(arrays, count, options)
    weight = arrays.real(weight_from).ravel() if weight_from else None
    ignored = [repr(each) for each in arrays.shapes if each not in (name, nodes_from, weight_from)]
    each = "column" if layout == "edge_index" else "row"
    notes = [
        f"{arrays.kind}, {name} {list(shape)} with an edge in each {each} (--part, --format)",
        f"nodes: {nodes_from or 'up to the largest index'}",
        *weight_notes(weight_from, ignored),
    ]
    ids = arrays.real(name) if layout == "edge_index" else arrays.real(name).T
    if count and not options.undirected and (ids[0] < ids[1]).all():
        notes.append("every edge runs to a higher node, as if each were stored once")
    return index_edges(ids, nodes, weight, notes, bool(options.bipartite))


def index_edges(
    ids: np.ndarray, nodes: int | None, weight: np.ndarray | None, notes: list[str], two_sided: bool
) -> Edges:
    """As in PyG, ids [2, E] are positions: a number that no edge uses is an isolated node."""
    if nodes is None and two_sided:
        left, right = map(_up_to_the_largest, ids)
        index = np.stack([node_positions(ids[0], left), node_positions(ids[1], right)])
        return Edges(index, weight, Sides(left, right), notes)
    labels = _up_to_the_largest(ids) if nodes is None else range(nodes)
    return Edges(node_positions(ids, labels), weight, labels, notes)


def _up_to_the_largest(ids: np.ndarray) -> range:
    nodes = int(np.nan_to_num(ids.max(), posinf=0).item() + 1) if ids.size else 0
    if nodes > MAX_NODES:
        raise ValueError(
            f"the index {nodes - 1:.15g} puts the nodes over the limit of {MAX_NODES:,}; "
            "ids with large gaps are read from an edge list as text"
        )
    return range(max(nodes, 0))


def _layout(name: str, shape: tuple[int, ...], options: ReadOptions) -> str:
    rows, columns = shape if len(shape) == 2 else (-1, -2)
    fits = {"edge_index": rows == 2, "edge_list": columns == 2, "matrix": rows == columns}
    if options.bipartite and len(shape) == 2 and (options.format or 2 not in shape):
        fits["matrix"] = True
    allowed = [options.format] if options.format else _FORMATS_BY_NAME.get(name, fits)
    if not (layouts := [layout for layout in allowed if fits.get(layout)]):
        raise ValueError(
            f"{name} is {list(shape)}, but edges are [2, E] as an edge_index or [E, 2] as an "
            "edge_list, and a matrix is [N, N]"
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
        name, count = "num_nodes", arrays.real("num_nodes").item()
        if count < 0 or count % 1 != 0:
            raise ValueError(f"num_nodes is {count}, which is not a count")
    elif names := [name for name in _ROW_PER_NODE if arrays.shapes.get(name)]:
        name, count = names[0], arrays.shapes[names[0]][0]
    else:
        return None, None
    check_counts(nodes=int(count))
    return int(count), name


def _weights_name(arrays: Arrays, count: int, options: ReadOptions) -> str | None:
    name = options.weight or next((name for name in _WEIGHTS if name in arrays.shapes), None)
    if name is None or options.ignore_weights:
        return None
    if name not in arrays.shapes:
        raise ValueError(f"--weight {name!r} is none of the arrays {list(arrays.shapes)[:12]}")
    if arrays.shapes[name] not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} is {list(arrays.shapes[name])}, not one number for each of the {count:,} "
            "edges; see --weight and --ignore-weights"
        )
    return name
