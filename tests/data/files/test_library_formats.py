"""Parquet, Excel, MATLAB and node-link JSON."""

import datetime
import io
import json
import struct
import subprocess
import sys
import zipfile

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
from pyarrow import parquet as pq

from gnn_impls.data.files import content, saved, sheets

FRAME = pd.DataFrame({"to": ["007", "#b", "a, b"], "from": ["NA", "007", "#b"], "w": [0.5, 2, 3]})
NAMED = "#b>a, b:3 007>#b:2 NA>007:0.5"
MATRIX = np.array([[0, 2.5, 0, 0], [0, 0, 1, 0], [3, 0, 0, 0], [0, 0, 0, 0]])
FROM_ONE = "1>2:2.5 2>3:1 3>1:3"
UNUSED = {
    "geometry": [b"\0\xff"],
    "day": [datetime.date(2024, 1, 1)],
    "seen": [datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)],
    "took": [datetime.timedelta(1)],
}
BOTH_WAYS = [[0, 1], [1, 0], [1, 2]]
NODES = [{"id": "a"}, {"id": "b"}]


def written(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def mat(**variables):
    return written(scipy.io.savemat, mdict=variables, do_compression=True)


def parquet(**columns):
    return written(lambda file: pq.write_table(pa.table(columns), file, compression="zstd"))


def changed(data, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as book, zipfile.ZipFile(file, "w", 8) as copy:
        for name in book.namelist():
            copy.writestr(name, book.read(name).replace(old, new))
    return file.getvalue()


LINKS = workbook(links=[["from", "to"], [1, 2], [2, 3]])
READ = {
    "Parquet": (FRAME.to_parquet(), NAMED),
    "Parquet with an index": (FRAME.set_axis([5, 9, 7]).to_parquet(), NAMED),
    "Parquet with a named index": (FRAME.set_index("from").to_parquet(), NAMED),
    "Parquet of categories": (FRAME.astype("category").to_parquet(), NAMED),
    "Parquet of unnamed columns": (pd.DataFrame([[5, 6], [6, 7]]).to_parquet(), "5>6 6>7"),
    "Parquet of large ids": (parquet(u=[2**62 + 1], v=[2**62]), f"{2**62 + 1}>{2**62}"),
    "Parquet with lists": (parquet(src=[1], x=[[0.5, 1]], dst=[2]), "1>2"),
    "Parquet with other types": (parquet(src=[1], **UNUSED, dst=[2], note=["\0" * 2**18]), "1>2"),
    "Parquet with other types after a pair": (parquet(u=[1], v=[2], **UNUSED), "1>2"),
    "Parquet of halves": (FRAME.astype({"w": "float16"}).to_parquet(), NAMED),
    "Parquet of ids as bytes": (parquet(u=[b"a"], v=[b"b"]), "a>b"),
    "Excel": (written(FRAME.to_excel), NAMED),
    "Excel away from A1": (written(FRAME.to_excel, index=False, startrow=2, startcol=1), NAMED),
    "Excel with a title": (workbook(s=[["My links"], [], [1, 2], [], [2, 3]]), "1>2 2>3"),
    "Excel with a sheet of edges": (workbook(Nodes=[["id"], [1]], Edges=[[1, 2]]), "1>2"),
    "Excel with notes": (workbook(notes=[["Read me"]], s=[[1, 2]]), "1>2"),
    "Excel with a wrong size": (changed(LINKS, b'ref="A1:B3"', b'ref="A1:B2"'), "1>2 2>3"),
    "Excel matrix": (written(pd.DataFrame(MATRIX).to_excel), "0>1:2.5 1>2:1 2>0:3"),
    "MATLAB dense": (mat(A=MATRIX, n=4, name="mine", X=np.ones((4, 7))), FROM_ONE),
    "MATLAB sparse": (mat(network=scipy.sparse.csc_array(MATRIX)), FROM_ONE),
    "MATLAB logical": (mat(A=MATRIX > 0), "1>2 2>3 3>1"),
    "MATLAB from SuiteSparse": (
        mat(Problem={"id": 1, "A": scipy.sparse.csc_array(MATRIX)}),
        FROM_ONE,
    ),
    "MATLAB edges": (mat(E=[[1, 2], [2, 3], [3, 1]]), "1>2 2>3 3>1"),
    "MATLAB edge_index": (mat(edge_index=[[0, 1, 2], [1, 2, 0]], x=np.ones((3, 5))), "0>1 1>2 2>0"),
    "D3": (
        json.dumps({"nodes": NODES, "links": [{"source": "a", "target": "b", "value": 3}]}),
        "a>b",
    ),
    "JSON of pairs": ('{"edges": [[0, 1], [1, 3], [3, 0]], "x2": [[0.5], [1, 2]]}', "0>1 1>3 3>0"),
    "JSON of undirected pairs": ('{"directed": false, "edges": [[0, 1]]}', "0>1 1>0"),
    "JSON of pairs of names": ('{"edges": [["a", "b"], ["b", "c"]]}', "a>b b>c"),
    "JSON of nodes and pairs": ('{"nodes": [7, 5, 9], "edges": [[5, 7]]}', "5>7"),
    "JSON of pairs and weights": ('{"edges": [["a", "b"]], "weights": [2]}', "a>b:2"),
    "JSON from vis.js": (json.dumps({"nodes": NODES, "edges": [{"to": "a", "from": "b"}]}), "b>a"),
    "JSON whose ids are their positions as text": (
        json.dumps({"nodes": [{"id": "0"}, {"id": "1"}], "links": [{"source": 1, "target": 0}]}),
        "1>0",
    ),
    "D3 by position": (
        json.dumps(
            {"nodes": [{"name": "x"}, {"name": "y"}], "links": [{"source": 1, "target": 0}]}
        ),
        "y>x",
    ),
}


@pytest.mark.parametrize("name", READ)
def test_read(edges, name):
    data, expected = READ[name]
    assert edges(data) == expected


@pytest.mark.parametrize("key", ["links", "edges"])
@pytest.mark.parametrize("kind", [nx.MultiDiGraph, nx.MultiGraph])
def test_json_as_networkx_writes_it(load, edges, kind, key):
    graph = kind([(1, "1", {"weight": 2}), (1, "1"), ((0, 1), (0, 1))])
    graph.add_node("alone")
    document = nx.node_link_data(graph)
    document[key] = document.pop("edges" if "edges" in document else "links")
    twice = 1 if graph.is_directed() else 2
    assert edges(json.dumps(document)) == "1>1:1 " * twice + "1>1:2 " * twice + "[0, 1]>[0, 1]:1"
    assert list(load(json.dumps(document)).labels) == [1, "1", "[0, 1]", "alone"]


@pytest.mark.parametrize(
    "data",
    [workbook(a=[[1, 2]], b=[[2, 1]]), mat(a=np.eye(2), b=np.array([[0, 0], [1, 0]]))],
    ids=["Excel", "MATLAB"],
)
def test_one_of_several_is_chosen_with_part(edges, data):
    with pytest.raises(ValueError, match=r"--part .*\['a', 'b'\]"):
        edges(data)
    assert edges(data, part="B") == "2>1"
    with pytest.raises(ValueError, match="this file has neither"):
        edges("1 2\n", part="b")


def node_link(nodes=NODES, **others):
    return json.dumps({"nodes": nodes, "links": [{"source": "a", "target": "b"}]} | others)


REFUSED = {
    "Parquet with a null": (parquet(src=[1, 2], dst=[2, None]), "row 2 of 'dst' is empty"),
    "Parquet of lists": (parquet(node=[1], neighbours=[[2]]), "row 1 of 'neighbours' is empty"),
    "Parquet of two kinds": (parquet(user=[1], item=[1]), "--bipartite"),
    "a cut Parquet": (FRAME.to_parquet()[:-9], "not valid Parquet"),
    "an empty workbook": (workbook(), "empty"),
    "a cut workbook": (LINKS[:-40], "cut or damaged"),
    "an error in a cell": (workbook(s=[["from", "to"], [], [1, "#N/A"]]), "cell B3 .*error"),
    "a formula with no value": (workbook(s=[["from", "to"], [1, "=A2+1"]]), "cell B2 .*empty"),
    "an empty cell away from A1": (
        workbook(
            s=[[None, "from", "to", "note"], [None, "a", "b", "x\ny"], [None, "c", None, "z"]]
        ),
        r"txt: cell C3 \(row 3\) is empty, but must hold a node$",
    ),
    "text for a weight": (workbook(s=[["from", "to", "w"], [1, 2, 3], [2, 3, "?"]]), "cell C3"),
    "XML entities": (changed(LINKS, b"<worksheet", b"<!ENTITY a><worksheet"), "entities"),
    "a cut mat": (mat(A=MATRIX)[:-5], "cut"),
    "a mat without numbers": (mat(name="mine"), "no matrix"),
    "a complex mat": (mat(A=MATRIX * 1j), "real numbers"),
    "a wide mat": (mat(R=np.ones((4, 5))), r"R is \[4, 5\].*--bipartite"),
    "other JSON": ("[[0, 1], [1, 2]]", "must be an object"),
    "cut JSON": (node_link()[:-3], "not valid JSON.*line 1"),
    "deep JSON": ("[" * 10**5, "not valid JSON"),
    "links and edges": (node_link(edges=[]), "either"),
    "an undeclared node": (node_link(NODES[:1]), "'a' -> 'b' is undeclared"),
    "numbers for ids that are text": (
        node_link([{"id": "1"}, {"id": "0"}], links=[{"source": 0, "target": 1}]),
        "undeclared",
    ),
    "ends of other names": (node_link(links=[{"p": "a", "q": "b"}]), "--source and --target"),
    "a cut pair": (
        '{"edges": [[0, 1], [2]], "other": [[0, 1, 2], [1, 2, 0]]}',
        r"\[2\] is no pair",
    ),
    "a repeated node": (node_link(NODES * 2), "that of another"),
    "a direction as text": (node_link(directed="false"), "true or false"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(load, name):
    data, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        load(data)


@pytest.mark.parametrize(("limit", "what"), [("MAX_NODES", "nodes"), ("MAX_EDGES", "edges")])
@pytest.mark.parametrize("name", ["Parquet", "Excel", "MATLAB dense", "MATLAB sparse", "D3"])
def test_the_limits_on_counts(load, monkeypatch, name, limit, what):
    monkeypatch.setattr(content, limit, 0)
    with pytest.raises(ValueError, match=f"{what} are over the limit of 0"):
        load(READ[name][0])


BOMBS = {
    "Parquet": lambda: parquet(src=["a" * 2**20], dst=["b"]),
    "Parquet that repeats a text": lambda: parquet(src=["a" * 999] * 9999, dst=["b"] * 9999),
    "Excel": lambda: changed(LINKS, b"<sheetData>", b"<sheetData>" + b" " * 2**22),
    "MATLAB": lambda: mat(A=np.zeros((500, 500))),
}


@pytest.mark.parametrize("name", BOMBS)
def test_the_limit_on_packing(load, monkeypatch, name):
    monkeypatch.setattr(content, "SMALL_BYTES", 0)
    with pytest.raises(ValueError, match="200 times its size"):
        load(BOMBS[name]())


@pytest.mark.parametrize(("name", "module"), [("Parquet", "pyarrow"), ("Excel", "openpyxl")])
def test_a_missing_extra_is_named(load, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf"needs {module}.*\[{name.lower()}\]"):
        load(READ[name][0])


def test_flags_name_the_keys_of_a_links_ends(edges):
    assert edges(node_link(links=[{"p": "a", "q": "b"}]), source="q", target="p") == "b>a"
    with pytest.raises(ValueError, match="lacks its --source"):
        edges(node_link(links=[["a", "b"]]), source="2", target="1")


@pytest.mark.parametrize(
    "pairs",
    [
        {"nodes": [0, 1, 2], "links": [{"source": s, "target": t} for s, t in BOTH_WAYS]},
        {"edges": BOTH_WAYS},
    ],
)
@pytest.mark.parametrize("declared", [{}, {"multigraph": False}, {"multigraph": True}])
def test_a_link_listed_both_ways_is_two_edges_only_in_a_multigraph(edges, pairs, declared):
    expected = "0>1 0>1 1>0 1>0 1>2 2>1" if declared.get("multigraph") else "0>1 1>0 1>2 2>1"
    assert edges(json.dumps({"directed": False} | declared | pairs)) == expected


def test_only_the_wanted_sheet_is_read(edges, monkeypatch):
    monkeypatch.setattr(sheets, "_MAX_SHEET_ROWS", 2)
    book = workbook(log=[[1, 2]] * 3, Edges=[[1, 2]])
    assert edges(book) == "1>2"
    with pytest.raises(ValueError, match="over the limit of 2 rows"):
        edges(book, part="log")


def test_a_mat_that_crashes_scipy_is_refused(load, monkeypatch):
    monkeypatch.setattr(saved, "subprocess", subprocess)
    data = written(scipy.io.savemat, mdict={"A": MATRIX})
    assert load(data).graph.num_edges == 3
    with pytest.raises(ValueError, match="damaged"):
        load(data.replace(b"\x09\0\0\0", b"\xbe\0\0\0"))


def test_an_object_beside_the_matrix(edges):
    def element(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    names = b"".join(element(1, name) for name in (b"G", b"MCOS", b"graph"))
    graph = element(14, element(6, struct.pack("<II", 17, 0)) + names)
    assert edges(mat(A=MATRIX) + graph) == FROM_ONE
