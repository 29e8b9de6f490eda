"""The same named arrays give the same graph as .npz, .pt, .mat and JSON."""

import io
import json

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch

INDEX = np.array([[0, 1, 4], [1, 4, 0]])
SOURCE, TARGET = INDEX
WEIGHT = np.array([0.5, 2, 3])
MATRIX = np.zeros((5, 5))
MATRIX[SOURCE, TARGET] = WEIGHT
FRACTIONS, WHOLE = np.linspace(0, 1, 12).reshape(6, 2), np.arange(12).reshape(6, 2)
SAVERS = {
    "npz": lambda file, arrays: np.savez(file, **arrays),
    "pt": lambda file, arrays: torch.save({k: torch.tensor(v) for k, v in arrays.items()}, file),
    "mat": scipy.io.savemat,
    "json": lambda file, arrays: file.write(json.dumps(arrays, default=np.ndarray.tolist).encode()),
}
ENDS = {"source": "b", "target": "a"}
# The arrays, any flags, the count of nodes, and whether the edges have weights.
READ = {
    "a count and weights": ({"edges": INDEX.T, "num_nodes": 9, "edge_weight": WEIGHT}, {}, 9, True),
    "features": ({"edge_index": INDEX, "features": np.ones((8, 8))}, {}, 8, False),
    "features in columns": ({"edge_index": INDEX, "features": np.ones((3, 5))}, {}, 5, False),
    "beside labels and a mask": (
        {"E": INDEX, "y": [0, 2, 1, 1, 2], "m": [0, 1, 1, 0, 0]},
        {},
        5,
        False,
    ),
    "any name": ({"E": INDEX}, {}, 5, False),
    "beside fractions": ({"E": INDEX.T, "P": FRACTIONS}, {}, 5, False),
    "beside coordinates": ({"E": INDEX.T, "xy": WHOLE}, {}, 6, False),
    "a matrix": (
        {"A": MATRIX, "X": np.ones((5, 5)), "P": WHOLE[:5], "a": SOURCE, "b": TARGET},
        {},
        5,
        True,
    ),
    "a matrix named X": ({"X": MATRIX, "y": np.ones(5)}, {}, 5, True),
    "usual vectors": ({"j_inds": TARGET, "i_inds": SOURCE, "x": np.ones(7)}, {}, 7, False),
    "COO": ({"row": SOURCE, "col": TARGET, "data": WEIGHT, "shape": [6, 6]}, {}, 6, True),
    "named vectors": ({"a": TARGET, "b": SOURCE, "c": WEIGHT}, ENDS | {"weight": "C"}, 5, True),
    "one of two": ({"a": INDEX, "b": INDEX[::-1].copy()}, {"part": "a"}, 5, False),
    "columns beside weights": (
        {"E": np.c_[TARGET, SOURCE], "edge_weight": WEIGHT},
        {"source": "2", "target": "1"},
        5,
        True,
    ),
    "columns": (
        {"E": np.c_[WEIGHT, TARGET, SOURCE]},
        {"source": "3", "target": "2", "weight": "1"},
        5,
        True,
    ),
}
REFUSED = {
    "two arrays": ({"a": INDEX, "b": MATRIX, "c": FRACTIONS}, {}, r"--part .*\['b', 'a'\]"),
    "vectors of any name": ({"a": TARGET, "b": SOURCE, "P": WHOLE}, {}, "--source .*'P', 'a -> b'"),
    "only fractions": ({"P": FRACTIONS}, {}, "0.18.* is not a node"),
    "only coordinates": ({"xy": WHOLE}, {}, "--part"),
    "fractions by flag": ({"a": TARGET, "b": WEIGHT}, ENDS, "0.5 is not a node"),
    "unlike vectors": ({"a": TARGET, "b": SOURCE[:2]}, ENDS, "same length"),
    "one flag": ({"a": TARGET, "b": SOURCE}, {"source": "b"}, "--target"),
    "columns of an edge_index": ({"E": INDEX}, {"source": "1", "target": "2"}, "no columns"),
    "a wide COO": ({"row": SOURCE, "col": TARGET, "shape": [5, 6]}, {}, "--bipartite"),
}


def saved(kind, arrays):
    SAVERS[kind](file := io.BytesIO(), arrays)
    return file.getvalue()


@pytest.mark.parametrize("kind", SAVERS)
@pytest.mark.parametrize("name", READ)
def test_read(load, name, kind):
    arrays, flags, nodes, is_weighted = READ[name]
    graph = load(saved(kind, arrays), **flags).graph
    weight = None if graph.edge_weight is None else graph.edge_weight.tolist()
    assert (graph.num_nodes, graph.edge_index.tolist()) == (nodes, INDEX.tolist())
    assert weight == (WEIGHT.tolist() if is_weighted else None)


@pytest.mark.parametrize("kind", SAVERS)
@pytest.mark.parametrize("name", REFUSED)
def test_refusals(load, name, kind):
    arrays, flags, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        load(saved(kind, arrays), **flags)


@pytest.mark.parametrize("kind", ["mat", "json"])
def test_part_reaches_a_struct_and_its_fields(load, kind):
    graphs = {"G": {"edges": INDEX, "num_nodes": 7}, "H": {"a": TARGET, "b": SOURCE, "x": WHOLE}}
    data = saved(kind, graphs)
    with pytest.raises(ValueError, match=r"'G\.edges', 'H\.a -> H\.b'"):
        load(data)
    for flags, nodes in [({"part": "G"}, 7), ({"part": "G.edges"}, 7), ({"part": "H"} | ENDS, 6)]:
        graph = load(data, **flags).graph
        assert (graph.num_nodes, graph.edge_index.tolist()) == (nodes, INDEX.tolist())


@pytest.mark.parametrize("part", [None, "adj_matrix"])
def test_a_sparse_matrix_with_dotted_names(edges, part):
    matrices = {"adj_matrix": MATRIX, "attr_matrix": np.ones((5, 7))}
    arrays = {
        f"{name}.{field}": getattr(scipy.sparse.csr_array(matrix), field)
        for name, matrix in matrices.items()
        for field in ("data", "indices", "indptr", "shape")
    }
    data = saved("npz", arrays | {"metadata": np.array({})})
    assert edges(data, part=part) == "0>1:0.5 1>4:2 4>0:3"


@pytest.mark.parametrize(
    ("arrays", "nodes"),
    [
        ({"s": SOURCE + 1.0, "t": TARGET + 1.0, "w": WEIGHT}, 5),
        ({"E": np.c_[INDEX.T + 1, WEIGHT][[0, 1, 2, 2]], "num_nodes": 6}, 6),
        ({"edges": INDEX.T + 1, "weights": WEIGHT, "features": np.ones((3, 8))}, 8),
        ({"E": np.c_[INDEX.T + 1, WEIGHT][[0, 1, 2, 2]], "P": FRACTIONS}, 5),
        ({"A": MATRIX, "faces": np.ones((4, 3))}, 5),
        ({"G": {"A": scipy.sparse.csc_array(MATRIX), "name": "mine"}, "xy": WHOLE[:5]}, 5),
    ],
)
def test_matlab_counts_from_one(load, edges, arrays, nodes):
    data = saved("mat", arrays)
    assert set(edges(data).split()) == {"1>2:0.5", "2>5:2", "5>1:3"}
    assert list(load(data).labels) == list(range(1, nodes + 1))


def test_matlabs_weighted_edges_do_not_lose_to_whole_coordinates(load):
    with pytest.raises(ValueError, match=r"--part .*\['P', 'E'\]"):
        load(saved("mat", {"E": np.c_[INDEX.T + 1, WEIGHT][[0, 1, 2, 2]], "P": WHOLE}))


def test_a_structs_three_weighted_edges_are_no_matrix(edges):
    data = saved("mat", {"G": {"edges": np.c_[INDEX.T + 1, WEIGHT]}})
    with pytest.raises(ValueError, match="--format"):
        edges(data)
    assert edges(data, format="edge_list") == "1>2:0.5 2>5:2 5>1:3"
