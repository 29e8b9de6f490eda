import io
import pickle
import zipfile

import numpy as np
import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData

from gnn_impls.data.files import content

INDEX = np.array([[0, 1, 4], [1, 4, 0]])
WEIGHT = np.array([0.5, 2, 3])
TENSOR = torch.from_numpy(INDEX)
MATRIX = np.zeros((5, 5))
MATRIX[tuple(INDEX)] = WEIGHT
PLAIN, WEIGHTED = "0>1 1>4 4>0", "0>1:0.5 1>4:2 4>0:3"


def saved_by(save):
    def saved(*values, **named):
        file = io.BytesIO()
        save(file, *values, **named)
        return file.getvalue()

    return saved


npy, npz = saved_by(np.save), saved_by(np.savez_compressed)
pt = saved_by(lambda file, value, **options: torch.save(value, file, **options))
weighted_data = Data(torch.ones(7, 2), TENSOR, edge_weight=torch.tensor(WEIGHT, requires_grad=True))
FILES = {
    "npy [2, E]": (npy(INDEX), 5, PLAIN),
    "npy [E, 2]": (npy(INDEX.T.astype(">u2")), 5, PLAIN),
    "npy of floats": (npy(INDEX.astype(np.float32)), 5, PLAIN),
    "npy matrix": (npy(np.asfortranarray(MATRIX)), 5, WEIGHTED),
    "npy matrix of halves": (npy(MATRIX.astype(np.float16)), 5, WEIGHTED),
    "npy matrix of booleans": (npy(MATRIX > 0), 5, PLAIN),
    "npy matrix of ones": (npy(np.sign(MATRIX)), 5, PLAIN),
    "npz unnamed": (npz(INDEX), 5, PLAIN),
    "npz edge_index": (npz(edge_index=INDEX, edge_weight=WEIGHT, num_nodes=9), 9, WEIGHTED),
    "npz edges": (npz(edges=INDEX.T, node_features=np.ones((6, 2)), o=np.array([{}])), 6, PLAIN),
    "npz adj": (npz(adj=MATRIX, y=[1]), 5, WEIGHTED),
    "npz without edges": (npz(edges=np.zeros((0, 2), int), num_nodes=3), 3, ""),
    "pt [2, E]": (pt(TENSOR), 5, PLAIN),
    "pt [E, 2]": (pt(TENSOR.int().T), 5, PLAIN),
    "pt EdgeIndex": (pt(EdgeIndex(TENSOR)), 5, PLAIN),
    "pt matrix": (pt(torch.tensor(MATRIX).bfloat16()), 5, WEIGHTED),
    "pt dict": (pt({"edge_index": TENSOR, "num_nodes": 6, "name": "mine"}), 6, PLAIN),
    "pt Data": (pt(weighted_data), 7, WEIGHTED),
    "pt Data with a count": (pt(Data(edge_index=TENSOR, num_nodes=8)), 8, PLAIN),
    "pt Data with node_type": (pt(Data(edge_index=TENSOR, node_type=torch.zeros(6))), 6, PLAIN),
    "pt Data with any node_": (pt(Data(edge_index=TENSOR, node_age=torch.zeros(9))), 9, PLAIN),
    "pt Data without a count": (pt(Data(edge_index=TENSOR)), 5, PLAIN),
    "pt EdgeIndex with a size": (pt(EdgeIndex(TENSOR, sparse_size=(8, 8))), 8, PLAIN),
    "pt dict of a Data": (pt({"edge_index": TENSOR, "n_id": torch.arange(6)}), 6, PLAIN),
    "pt of a data set": (pt((weighted_data.to_dict(), None, Data)), 7, WEIGHTED),
}


@pytest.mark.parametrize("name", FILES)
def test_what_machine_learning_code_saves(load, edges, name):
    data, nodes, expected = FILES[name]
    assert (load(data).graph.num_nodes, edges(data)) == (nodes, expected)


def test_edges_that_are_stored_once_are_pointed_out(load, edges):
    data = npz(edges=[[0, 1], [0, 2], [1, 2]])
    assert "as if each were stored once" in load(data).description
    assert edges(data, undirected=True) == "0>1 0>2 1>0 1>2 2>0 2>1"


def test_the_flags_choose_the_weights(load, edges):
    data = pt(Data(edge_index=TENSOR, edge_attr=torch.tensor(WEIGHT)[:, None]))
    assert edges(data) == PLAIN and "ignored: 'edge_attr'" in load(data).description
    assert edges(data, weight="edge_attr") == WEIGHTED
    assert edges(pt(weighted_data), ignore_weights=True) == PLAIN
    with pytest.raises(ValueError, match="--weight 'cost' is none"):
        load(data, weight="cost")


def test_an_array_of_another_name_is_chosen_with_part(edges):
    assert edges(npz(train=INDEX, edge_index=INDEX[::-1]), part="train") == PLAIN


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("value", [INDEX, INDEX.tolist(), {0: [1]}, ([0], [1])], ids=type)
def test_a_pickle_is_named(load, value, protocol):
    with pytest.raises(ValueError, match="this is a pickle"):
        load(pickle.dumps(value, protocol))


def test_two_by_two_needs_its_name_or_the_flag(edges):
    square = [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="--format"):
        edges(npy(square))
    assert edges(npz(edge_index=square)) == edges(npy(square), format="edge_index") == "0>2 1>3"
    assert edges(npy(square), format="edge_list") == "0>1 2>3"
    assert edges(npy(square), format="matrix") == "0>1:1 1>0:2 1>1:3"


def lying_header():
    file = io.BytesIO()
    header = {"descr": "<i8", "fortran_order": False, "shape": (2, 10**8)}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def repacked(data, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith("/0") else old.read(name))
    return file.getvalue()


REFUSED = {
    "three columns": (npy(np.ones((5, 3))), r"\[5, 3\]; pass --format"),
    "a batch": (npy(np.ones((2, 2, 2))), r"\[2, 2, 2\]; pass --format"),
    "a square of edges": (npz(edges=np.ones((3, 3))), r"\[3, 3\]; pass --format"),
    "a negative index": (npy(-INDEX), "-1 is not a node"),
    "a fraction": (npy(INDEX / 2), "0.5 is not a node"),
    "not a number": (npy(INDEX * np.nan), "nan is not a node"),
    "names": (npy(INDEX.astype(str)), "real numbers"),
    "too few features": (npz(edges=INDEX, x=np.ones((3, 1))), r"x is \[3, 1\], so lacks a row"),
    "too few weights": (npz(edges=INDEX, edge_weight=[1, 2]), "each of the 3 edges"),
    "a huge index": (npy(INDEX.astype(np.uint64) << 61), "over the limit"),
    "a huge count": (npz(edges=INDEX, num_nodes=10**12), "nodes are over the limit"),
    "a lying header": (lying_header(), "fewer entries than its header promises"),
    "a cut npy": (npy(INDEX)[:-1], "is cut"),
    "a cut header": (npy(INDEX)[:20], "not valid NumPy data"),
    "objects": (npy(INDEX.astype(object)), "pickled"),
    "a pickle": (pickle.dumps(INDEX), "never loaded"),
    "an old pt": (pt(TENSOR, _use_new_zipfile_serialization=False), "before torch 1.6"),
    "a cut pt": (pt(TENSOR)[:-100], "cut or damaged"),
    "a cut tensor": (repacked(pt(TENSOR), lambda data: data[:8]), "not valid torch data"),
    "a long view": (pt(TENSOR[:, :1].expand(2, 10**12)), "edges are over the limit"),
    "a long view in a Data": (
        pt(Data(edge_index=TENSOR[:, :1].expand(2, 10**12))),
        "over the limit",
    ),
    "a square view": (pt(torch.ones(1).expand(10**4, 10**4)), "200 times its size"),
    "several graphs": (pt([weighted_data] * 2), "holds a list"),
    "collated graphs": (pt(({"edge_index": TENSOR}, {"edge_index": TENSOR}, Data)), "one graph"),
    "several kinds of node": (pt(HeteroData()), "plain PyG Data"),
    "a sparse tensor": (pt(torch.eye(3).to_sparse()), "sparse"),
    "a model's weights": (pt({"lin.weight": torch.ones(3, 3)}), r"--part .*\['lin.weight'\]"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(load, name):
    data, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        load(data)


def test_a_pt_that_unpacks_too_far(load, monkeypatch):
    monkeypatch.setattr(content, "SMALL_BYTES", 0)
    with pytest.raises(ValueError, match="200 times its size"):
        load(repacked(pt(TENSOR), lambda _: bytes(2**22)))


def test_no_code_in_a_pt_is_run(load, tmp_path):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(ValueError, match="could run code"):
        load(pt({"edge_index": TENSOR, "extra": Opens()}))
    assert not (tmp_path / "made").exists()


def test_the_classes_that_torch_trusts_stay_as_they_were(load):
    with torch.serialization.safe_globals([Data]):
        before = set(torch.serialization.get_safe_globals())
        load(pt(weighted_data))
        assert set(torch.serialization.get_safe_globals()) == before
