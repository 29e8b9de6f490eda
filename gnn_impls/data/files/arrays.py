"""Make edges of arrays, and find the graph among those of a .npy, .npz, .pt, .mat or JSON file."""

import io
import math
from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse

from ..options import ReadOptions
from .columns import are_ends
from .content import check_counts
from .edge_list import read_edge_list
from .edges import FileEdges, Sides, node_positions, weight_notes

AnyMatrix: TypeAlias = scipy.sparse.sparray | np.ndarray
ALONE = "the array"  # the name of an array that was saved by itself
_USUAL_NAMES = (ALONE, "edge_index", "edges", "adj", "Problem.A")  # The last is SuiteSparse's.
_EDGES = ("edge_index", "edge_list")
_FORMATS_BY_NAME = {"edge_index": _EDGES, "edges": _EDGES, "adj": ("matrix",)}
_VECTOR_PAIRS = {("s", "t"), ("i", "j"), ("u", "v"), ("row", "col"), ("rows", "cols")}
WEIGHTS = "edge_weight edge_weights weight weights"
_ROW_PER_NODE = "x node_features node_feat features feat pos xy xyz coords n_id node_type batch"


class Arrays(NamedTuple):
    """A file's arrays by name. Their shapes are known before any is loaded."""

    kind: str
    shapes: dict[str, tuple[int, ...]]
    load: Callable[[str], AnyMatrix]
    sparse: Container[str] = ()
    first: int = 0  # the number of the first node, which is 1 in MATLAB

    def real(self, name: str) -> np.ndarray:
        check_real((array := self.load(name)).dtype, name)
        if name in self.sparse:
            raise ValueError(f"{name} is sparse, so it can only be read as the graph's matrix")
        return array

    def length(self, name: str) -> int | None:
        """That of a vector, whether it is flat, a row or a column. None for other shapes."""
        size = math.prod(self.shapes[name])
        return size if size in (1, *self.shapes[name]) else None

    def holds_ids(self, name: str, columns: int | None = None) -> bool:
        try:
            ids = np.atleast_1d(self.real(name))[..., :columns]
            return np.array_equal(ids, np.floor(abs(ids)))
        except ValueError:
            return False

    def beside(self, names: list[str], wanted: str) -> list[str]:
        """Those of the wanted names that stand in the struct of `names`, or outside any."""
        others = {each.casefold(): each for each in self.shapes if each not in names}
        struct = names[0][: names[0].rfind(".") + 1].casefold()
        keys = (start + each for start in (struct, "") for each in wanted.split())
        return [others[key] for key in keys if key in others]


def _flagged(flag: str, name: str, names: Collection[str]) -> str:
    """The array or attribute that a flag names, in any letter case if that is clear."""
    like = [each for each in names if each.casefold() == name.casefold()]
    if name not in like and len(like) != 1:
        raise ValueError(f"--{flag} {name!r} is none of {list(names)[:20]}")
    return name if name in like else like[0]


def choose_weight(names: Collection[str], usual: list[str], options: ReadOptions) -> str | None:
    if options.ignore_weights:
        return None
    return _flagged("weight", options.weight, names) if options.weight else next(iter(usual), None)


def array_edges(arrays: Arrays, options: ReadOptions) -> FileEdges:
    """Read the array, or the two vectors, that the flags name or that alone can be a graph."""
    names = name, *_ = _choose(arrays, options)
    layout = _layout(arrays, name, options) if len(names) == 1 else "vectors"
    kind = f"{arrays.kind}, {' -> '.join(names)} {list(arrays.shapes[name])} as {layout}"
    kind += " (--part, --format, --source, --target)"
    if layout == "matrix":
        return matrix_edges(arrays.load(name), kind, options, arrays.first)
    check_counts(edges=max(arrays.shapes[name]))
    loaded, weight = [arrays.real(each) for each in names], None
    if layout == "table":  # Its columns may be many things, so the rules for text tell them.
        np.savetxt(text := io.BytesIO(), loaded[0], "%.17g")
        table = read_edge_list(text.getvalue(), replace(options, header=False, bipartite=False))
        ids, weight = np.array(table.labels, float)[table.index], table.weight
        notes = table.notes[2:-1]
    else:
        ids = np.stack([each.ravel() for each in loaded]) if names[1:] else loaded[0]
        ids = ids.T if layout == "edge_list" else ids
    if weight is None:
        weight, notes = _read_weights(arrays, names, ids.shape[1], options)
    first = arrays.first if ids.all() else 0  # Python also writes .mat files, and counts from 0.
    nodes, nodes_from = _count_nodes(arrays, names, ids.max(initial=first) - first, options)
    if ids.size and not options.undirected and (ids[0] < ids[1]).all():
        notes.append("every edge runs to a higher node, as if each were stored once")
    index, labels = node_positions(ids, nodes, first, options.bipartite)
    return FileEdges(index, weight, labels, [kind, f"nodes: {nodes_from}, from {first}", *notes])


def _choose(arrays: Arrays, options: ReadOptions) -> list[str]:
    """The name of the array that holds the graph, or those of its sources and its targets."""
    struct = f"{options.part}." if options.part else ""
    flags = {"source": options.source or "", "target": options.target or ""}
    if any(name and not name.isdecimal() for name in flags.values()):
        source, target = (_flagged(flag, struct + flags[flag], arrays.shapes) for flag in flags)
        if source == target or not arrays.length(source) == arrays.length(target) is not None:
            raise ValueError("--source and --target must name two vectors of the same length")
        return [source, target]
    names = [name for name in arrays.shapes if name.startswith(struct)]
    if options.part and (not names or options.part in arrays.shapes):
        return [_flagged("part", options.part, arrays.shapes)]
    for name in (struct + usual for usual in _USUAL_NAMES):
        if name in names and (len(arrays.shapes[name]) == 2 or name in arrays.sparse):
            return [name]
    graphs = _possible_graphs(arrays, [name for name in names if not _is_other_data(name)])
    if len(graphs) == 1:
        return graphs[0]
    # Flags may make a graph of the only table, and if not, its own fault is the best message.
    tables = [name for name in names if arrays.length(name) is None] or names
    if len(tables) == 1 and not graphs:
        is_square = tables == ["X"] and len(set(arrays.shapes["X"])) == 1
        if is_square or not _is_other_data(tables[0]):
            return tables
    listed = [" -> ".join(each) for each in graphs] if 1 in map(len, graphs) else names
    raise ValueError(
        "pass --part with the array that holds the graph, or --source and --target with the two "
        f"vectors of its edges' ends: {listed[:20]}"
    )


def _possible_graphs(arrays: Arrays, names: list[str]) -> list[list[str]]:
    """Square matrices, arrays of pairs of ids, and pairs of vectors of ids."""
    shapes = {name: arrays.shapes[name] for name in names[:200]}
    tables = {name: shape for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1}
    squares = [name for name, (rows, columns) in tables.items() if rows == columns]
    node_counts = {shapes[name][0] for name in squares}  # Arrays of these lengths describe nodes.
    lists = [name for name, shape in tables.items() if 2 in shape and max(shape) not in node_counts]
    graphs = [[name] for name in [*squares, *filter(arrays.holds_ids, lists)]]
    if arrays.first and not squares:  # MATLAB's [s t w]. Beside a matrix, these are a mesh's faces.
        triples = (name for name, (rows, columns) in tables.items() if rows > columns == 3)
        graphs += [[name] for name in triples if arrays.holds_ids(name, columns=2)]
    vectors = [name for name in shapes if (arrays.length(name) or 0) > 1 and arrays.holds_ids(name)]
    vectors = [name for name in vectors if arrays.real(name).max() > 1]  # and so no mask
    pairs = [[a, b] for a, b in permutations(vectors, 2) if arrays.length(a) == arrays.length(b)]
    named = [pair for pair in pairs if are_ends(pair[0], pair[1], _VECTOR_PAIRS)]
    # Other names leave the direction open, so such a pair counts twice and is never read unasked.
    return graphs + (named if named or squares else pairs)


def _is_other_data(name: str) -> bool:
    """Whether the name is that of the nodes' features, or of a model's parameter."""
    return name.rpartition(".")[2].casefold() in _ROW_PER_NODE.split() or name.endswith(".weight")


def _layout(arrays: Arrays, name: str, options: ReadOptions) -> str:
    """One of edge_index, edge_list, matrix, or table for rows that need their columns told."""
    if name in arrays.sparse and options.format in (None, "matrix"):
        return "matrix"
    rows, columns = shape if len(shape := arrays.shapes[name]) == 2 else (-1, -2)
    is_weighted_list = arrays.first and columns == 3 and rows > 3  # as MATLAB keeps them
    is_list = options.format == "edge_list" if options.format else is_weighted_list
    has_columns = columns > 1 and (rows != 2 or is_list) and (options.source or options.target)
    if has_columns or (columns > 2 and is_list):
        return "table"
    options.refuse_columns(f"{name}, which is {list(shape)},", has_attributes=True)
    fits = {"edge_index": rows == 2, "edge_list": columns == 2, "matrix": rows == columns}
    if options.bipartite and len(shape) == 2 and (options.format or 2 not in shape):
        fits["matrix"] = True
    usual = ["matrix"] if arrays.first and rows == columns else list(fits)
    allowed = _FORMATS_BY_NAME.get(name.rpartition(".")[2], usual)
    layouts = list(filter(fits.get, [options.format] if options.format else allowed))
    if len(layouts) == 1 or (layouts and name.endswith("edge_index")):
        return layouts[0]
    raise ValueError(
        f"{name} is {list(shape)}; pass --format edge_index for [2, E], edge_list if each row is "
        "an edge, or matrix. Add --bipartite if it links two kinds of thing, like users and items"
    )


def _count_nodes(
    arrays: Arrays, names: list[str], last: float, options: ReadOptions
) -> tuple[int | None, str]:
    """The number of nodes if the file gives it, and what gives it."""
    for name in arrays.beside(names, "num_nodes" if options.bipartite else "num_nodes shape"):
        if math.prod(arrays.shapes[name]) in (1, 2):
            if not arrays.holds_ids(name):
                raise ValueError(f"{name} is {arrays.real(name)}, which is not a count")
            check_shape(tuple(sizes := np.resize(arrays.real(name), 2)), options)
            return int(sizes[0]), name
    for name in arrays.beside(names, _ROW_PER_NODE):
        if shape := arrays.shapes[name]:
            # MATLAB often keeps a column for each node. Elsewhere that must fit exactly.
            is_transposed = shape[0] <= last and (arrays.first or shape[-1] == last + 1)
            if (count := shape[-1 if is_transposed else 0]) <= last:
                raise ValueError(
                    f"{name} is {list(shape)}, so lacks a row for some node of an edge"
                )
            return count, name
    return None, "up to the largest index"


def _read_weights(
    arrays: Arrays, names: list[str], count: int, options: ReadOptions
) -> tuple[np.ndarray | None, list[str]]:
    """The weights, if any, and the notes on them."""
    fitting = [name for name in arrays.shapes if arrays.length(name) == count]
    usual = arrays.beside(names, WEIGHTS)
    usual += [each for each in arrays.beside(names, "w data") if names[1:] and each in fitting]
    name = choose_weight(arrays.shapes, usual, options)
    if name and name not in fitting:
        raise ValueError(
            f"{name} is {list(arrays.shapes[name])}, not one number for each of the {count:,} "
            "edges; see --weight and --ignore-weights"
        )
    ignored = [repr(each) for each in fitting if each not in (*names, name)]
    return arrays.real(name).ravel() if name else None, weight_notes(name, ignored)


def matrix_edges(matrix: AnyMatrix, kind: str, options: ReadOptions, first: int = 0) -> FileEdges:
    """An edge for each entry, between nodes that are numbered from `first`."""
    options.refuse_columns("a matrix")
    check_shape(matrix.shape, options)
    check_real(matrix.dtype, "the matrix")
    stored = nonzero_entries(matrix, matrix.shape[1]) if isinstance(matrix, np.ndarray) else matrix
    if hasattr(stored, "indptr"):
        # SciPy's conversions trust these arrays, and write out of bounds if they are wrong.
        stored.check_format(full_check=True)
        if (np.diff(stored.indptr) < 0).any():
            raise ValueError("indptr must be a non-decreasing sequence")
    entries = stored.tocoo()
    weight = entries.data if entries.dtype != bool and not options.ignore_weights else None
    left, right = (range(first, first + size) for size in matrix.shape)
    notes = [kind, "source: row, target: column", *weight_notes(weight is not None and "value")]
    nodes = Sides(left, right) if options.bipartite else left
    return FileEdges(np.stack(entries.coords), weight, nodes, notes)


def nonzero_entries(rows: Iterable[np.ndarray], columns: int) -> scipy.sparse.csr_array:
    """Of a dense matrix. One of zeros and ones becomes boolean, since it has no weights."""
    targets, values, ends = [np.empty(0, np.int64)], [np.empty(0)], [0]
    for row in rows:
        if not np.isfinite(row).all():  # It could mean no edge, so --ignore-weights is no cure.
            raise ValueError(
                f"row {len(ends)}, column {np.isfinite(row).argmin() + 1} of the matrix is not a "
                "finite number; write 0 where there is no edge"
            )
        targets.append(np.flatnonzero(row))
        values.append(row[targets[-1]])
        ends.append(ends[-1] + len(targets[-1]))
        check_counts(edges=ends[-1])
    weight = np.concatenate(values)
    weight = weight.astype(bool) if (weight == 1).all() else weight
    return scipy.sparse.csr_array((weight, np.concatenate(targets), ends), (len(ends) - 1, columns))


def check_real(dtype: np.dtype, what: str) -> None:
    if dtype.kind not in "biuf":
        raise ValueError(f"{what} holds {dtype}, and must hold real numbers")


def check_shape(shape: tuple[int, ...], options: ReadOptions) -> None:
    if len(shape) != 2 or (shape[0] != shape[1] and not options.bipartite):
        raise ValueError(
            f"the matrix is {' × '.join(map(str, shape))}, not square, so it is not a graph's "
            "adjacency; if it links two kinds of thing, like users and items, pass --bipartite"
        )
    check_counts(nodes=max(shape))
