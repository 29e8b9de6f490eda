import io

import numpy as np
import pandas as pd
import pytest

from gnn_impls.data.files import content

NAMES = list("abcdefghijkl")
INDEX = np.array([[0, 1, 2, 3, 0], [1, 2, 3, 0, 2]])


def savetxt(array, **options):
    file = io.StringIO()
    np.savetxt(file, array, **options)
    return file.getvalue()


def named(matrix):
    return pd.DataFrame(matrix, NAMES[: len(matrix)], NAMES[: len(matrix)])


MATRIX_WRITERS = {
    "numpy": savetxt,
    "numpy with a comment": lambda a: savetxt(a, delimiter=",", header="my matrix"),
    "pandas": lambda a: pd.DataFrame(a).to_csv(),
    "pandas without its index": lambda a: pd.DataFrame(a).to_csv(index=False),
    "names on both sides": lambda a: named(a).to_csv(index_label="from/to"),
    "names above": lambda a: named(a).to_csv(index=False, sep="\t"),
    "names beside": lambda a: named(a).to_csv(header=False),
    "columns in another order": lambda a: named(a).iloc[:, ::-1].to_csv(),
    "R's write.table": lambda a: named(a).to_csv(sep=" ", index_label=False, quoting=2),
    "R's write.csv": lambda a: named(a).set_axis(range(1, len(a) + 1)).to_csv(quoting=2),
    "decimal commas": lambda a: named(a).to_csv(sep=";", decimal=","),
    "blanks for zeros": lambda a: named(np.where(a == 0, np.nan, a)).to_csv(),
    "a title": lambda a: "Trade in 2024,,\n\n" + named(a).to_csv(),
    "trailing commas": lambda a: savetxt(a, delimiter=",", newline=",\n"),
}


@pytest.mark.parametrize("size", [4, 12])
@pytest.mark.parametrize("writer", MATRIX_WRITERS)
def test_ways_to_save_a_matrix(load, writer, size):
    matrix = np.random.default_rng(size).choice([0, 0, 1, 2.5], (size, size))
    np.fill_diagonal(matrix, 0)
    file = load(MATRIX_WRITERS[writer](matrix))
    read = np.zeros((file.graph.num_nodes,) * 2)
    read[tuple(file.graph.edge_index)] = file.graph.edge_weight
    assert np.array_equal(read, matrix) and file.graph.num_edges == np.count_nonzero(matrix)
    assert list(map(str, file.labels)) in (NAMES[:size], list(map(str, range(size))))


@pytest.mark.parametrize(
    "text",
    [
        savetxt(INDEX),
        savetxt(INDEX, fmt="%d", delimiter=", ", header="source target"),
        pd.DataFrame(INDEX).to_csv(),
        pd.DataFrame(INDEX).to_csv(index=False, sep=";"),
        pd.DataFrame(INDEX, ["src", "dst"]).to_csv(header=False, quoting=1),
        "Edges\n\n" + savetxt(INDEX, fmt="%d"),
    ],
)
def test_ways_to_save_an_edge_index(edges, text):
    assert edges(text) == "0>1 0>2 1>2 2>3 3>0"


def test_an_edge_index_may_be_wider_than_an_edge_lists_row_and_has_isolated_nodes(load):
    graph = load("1000000 " * 140_000 + "\n" + "1000001 " * 140_000).graph
    assert (graph.num_nodes, graph.num_edges) == (1_000_002, 140_000)


@pytest.mark.parametrize(
    ("text", "format", "expected"),
    [
        ("0,1,0\n0,0,1\n1,0,0\n", "matrix", "0>1 1>2 2>0"),
        (",a,b\na,0,2\nb,0,0\n", "matrix", "a>b:2"),
        ("5 0 0 0\n0 0 2 0\n0 0 0 0\n0 0 0 0\n", "matrix", "0>0:5 1>2:2"),
        ("0 1 2\n1 2 0\n", "edge_index", "0>1 1>2 2>0"),
        ("1 2 5 1\n2 3 7 9\n", "edge_index", "1>2 1>9 2>3 5>7"),
    ],
)
def test_a_shape_that_fits_two_formats_needs_the_flag(edges, text, format, expected):
    with pytest.raises(ValueError, match=f"pass --format .*{format}"):
        edges(text)
    assert edges(text, format=format) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0 1\n1 1\n", {}, "0>1 1>1"),
        ("a b\nb c\na d\n", {}, "a>b a>d b>c"),
        ("a b 1\nb a 2\na a 3\n", {}, "a>a:3 a>b:1 b>a:2"),
        ("0 1 2\n1 2 0\n", {"format": "edge_list"}, "0>1:2 1>2:0"),
        ("0 1 0.5\n1 0 0.5\n1 2 0\n", {}, "0>1:0.5 1>0:0.5 1>2:0"),
        ("1 2 3\n2 3 1\n3 1 2\n", {}, "1>2:3 2>3:1 3>1:2"),
        ("0 1 5\n1 0 5\n1 2 0\n", {"format": "edge_list"}, "0>1:5 1>0:5 1>2:0"),
        ("1 2 5 1\n2 3 7 9\n", {"weight": "3"}, "1>2:5 2>3:7"),
        ("0 1 2 3\n1 2 3 0\n", {"source": "1", "target": "2", "weight": "4"}, "0>1:3 1>2:0"),
        ("src,dst,w,t\n0,1,2,3\n1,2,3,0\n", {}, "0>1:2 1>2:3"),
        ("# src dst w t\n0 1 2 3\n1 2 3 0\n", {}, "0>1:2 1>2:3"),
        ("% asym positive\n0 1 2 3\n1 2 3 0\n", {}, "0>1:2 1>2:3"),
    ],
)
def test_a_short_edge_list_stays_one(edges, text, options, expected):
    assert edges(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("0,1,0,0\n0,0,1,0\n1,0,0,0\n", "matrix", "has lost a row"),
        ("0,1,0,0\n0,0,1,0\n", "matrix", "not square: it has 4 columns, but 2 rows"),
        ("0,1,0,0\n0,0,1\n1,0,0,0\n0,0,0,0\n", "matrix", "line 2 .* 3 cells"),
        ("0,1,0,0\n0,0,1,0\n1,0,x,0\n0,0,0,0\n", "matrix", "line 3 .*not a number"),
        ("0;1.234\n0;0\n", "matrix", "line 1 .*--decimal"),
        ("0 nan\n0 0\n", "matrix", "row 1, column 2 .* not a finite"),
        (",x,y,z\na,0,1,0\nb,1,0,0\nc,0,0,0\n", "matrix", "row 'a' has no column"),
        (",a,a\na,0,1\na,1,0\n", "matrix", "2 different names"),
        ("# nothing\n", "matrix", "no matrix"),
        ("0 1 2 3\n1 2 3\n", "edge_index", "4 cells, and not 3"),
        ("2,1,,3\n1,2,,0\n", "edge_index", "line 1 .*not a number"),
        ("3 1 2 3\n1 2 3 0\n1 1 1 1\n", "edge_index", "two rows"),
        ("0 1 2 -3\n1 2 3 0\n", "edge_index", "-3 is not a node"),
        ("0 1 2 0.5\n1 2 3 0\n", "edge_index", "0.5 is not a node"),
        ("0 1 2 1e12\n1 2 3 0\n", "edge_index", "over the limit"),
    ],
)
def test_refusals(load, text, format, message):
    with pytest.raises(ValueError, match=message):
        load(text, format=format, ignore_weights=True)


@pytest.mark.parametrize(
    "text",
    [
        savetxt(np.eye(12)[:9]),
        savetxt(np.eye(12), fmt="%d").replace("0 0 1", "0 0 x", 1),
        "0 1 " * 9 + "\n" + "1 " * 17,
    ],
    ids=["a cut matrix", "a damaged cell", "a cut edge_index"],
)
def test_a_damaged_array_is_no_edge_list(load, text):
    with pytest.raises(ValueError, match=r"--format .*matrix|not a number|18 cells"):
        load(text, ignore_weights=True)


@pytest.mark.parametrize(
    "text", [savetxt(INDEX), savetxt(np.ones((12, 12)))], ids=["index", "matrix"]
)
def test_the_limit_on_edges(load, monkeypatch, text):
    monkeypatch.setattr(content, "MAX_EDGES", 3)
    with pytest.raises(ValueError, match="edges are over the limit of 3"):
        load(text)
