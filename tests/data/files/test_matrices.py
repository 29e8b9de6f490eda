import io
import zipfile

import numpy as np
import pytest
import scipy.sparse

BANNER = "%%MatrixMarket matrix "
REAL = BANNER + "coordinate real general\n"
CSR = {"adj_data": [2.0], "adj_indices": [1], "adj_indptr": [0, 1, 1], "adj_shape": [2, 2]}


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (REAL + "% c\n\n3 3 3\n1 2 0\n\n1 2 -1e-1\n3 3 .5", "1>2:-0.1 1>2:0 3>3:0.5"),
        ("\ufeff\n%matrixmarket MATRIX coordinate pattern general\r\n2 2 1\r\n1 2 \r\n", "1>2"),
        (BANNER + "coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", "1>2 2>1 2>2"),
        (BANNER + "coordinate integer skew-symmetric\n2 2 1\n2 1 3\n", "1>2:-3 2>1:3"),
        (BANNER + "array real general\n2 2\n0\n5\n0\n0\n", "2>1:5"),
        (BANNER + "array real symmetric\n2 2\n0\n5\n0\n", "1>2:5 2>1:5"),
        (REAL + "2 2 0\n", ""),
    ],
)
def test_matrix_market(edges, text, expected):
    assert edges(text) == expected


def test_flags_on_a_matrix(edges, load):
    text = BANNER + "coordinate real symmetric\n5 5 1\n2 1 3\n"
    assert edges(text, undirected=True, ignore_weights=True) == "1>2 2>1"
    assert load(text).graph.num_nodes == 5
    with pytest.raises(ValueError, match="no columns"):
        load(text, source="1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REAL + "2 3 0\n", "2 × 3, not square"),
        (REAL + "2 2 2\n1 1 1\n", "line 2: the header promises 2 entries, but the file has 1"),
        (REAL + "2 2 2\n1 1 1\n2 2", "line 4: .* is cut"),
        (REAL + "2 2 1\n1 1 0,5\n", "line 3"),
        (REAL + "2 2 1\n3 1 1\n", "Line 3: Row index"),
        (REAL + "2 2 1\n1 2 1e999\n", "1 -> 2 is not a finite"),
        (BANNER + "coordinate integer general\n2 2 1\n1 1 1.5\n", "line 3"),
        (BANNER + "coordinate complex general\n2 2 1\n1 1 1 1\n", "complex"),
        (REAL + f"{10**12} {10**12} 1\n1 1 1\n", "nodes are over the limit"),
        (REAL + f"2 2 {10**12}\n1 1 1\n", "edges are over the limit"),
        (REAL + f"{10**30} {10**30} 1\n", "size line"),
        (REAL, "size line"),
        ("2 2 1\n1 2 1\n", "line 1"),
    ],
)
def test_matrix_market_refusals(load, text, message):
    with pytest.raises(ValueError, match=rf"m\.mtx: .*{message}"):
        load(text, name="m.mtx")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_scipy_npz(edges, layout):
    file = io.BytesIO()
    matrix = scipy.sparse.coo_array(([2.0, 3.0], ([0, 2], [1, 0])), shape=(3, 3))
    scipy.sparse.save_npz(file, matrix.asformat(layout))
    assert edges(file.getvalue()) == "0>1:2 2>0:3"


def test_adjacency_arrays_beside_pickled_ones(edges):
    assert edges(npz(**CSR, names=np.array([{}]))) == "0>1:2"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"adj_data": np.array([{}])}, "pickled"),
        ({"adj_indices": [7]}, "< 2"),
        ({"adj_indptr": [0, 9, 0]}, "non-decreasing"),
        ({"adj_shape": [2, 3]}, "not square"),
        ({"adj_shape": 2}, "sparse matrix"),
        ({"adj_data": [1j]}, "real"),
    ],
)
def test_npz_refusals(load, change, message):
    with pytest.raises(ValueError, match=message):
        load(npz(**CSR | change))


def test_npz_without_a_matrix(load):
    with pytest.raises(ValueError, match=r"--part .*\['x'\]"):
        load(npz(x=[1]))
    with pytest.raises(ValueError, match="cut or damaged"):
        load(npz(**CSR)[:-30])


def test_npz_that_claims_too_much(load):
    with pytest.raises(ValueError, match="nodes are over the limit"):
        load(npz(format="coo", shape=[10**12] * 2, row=[0], col=[0], data=[1]))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("edge_index.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (2, 10**8)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ValueError, match="fewer entries than its header promises"):
        load(file.getvalue())
