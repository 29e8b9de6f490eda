import bz2
import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from gnn_impls.data.files import content, read_graph, reader
from gnn_impls.data.options import FORMATS


def test_gzip_is_told_by_content(edges):
    assert edges(gzip.compress(b"1 2\n")) == "1>2"


def test_cut_gzip(load):
    with pytest.raises(ValueError, match=r"graph\.txt: .*cut or damaged"):
        load(gzip.compress(b"1 2\n" * 100)[:-10])


def test_paths_that_are_no_file(tmp_path):
    with pytest.raises(ValueError, match=r"gone\.csv: No such file"):
        read_graph(tmp_path / "gone.csv")
    with pytest.raises(ValueError, match="not a regular file"):
        read_graph(tmp_path)


def gzip_bomb():
    return gzip.compress(b"0 0\n" * 2**20) * 256


def npz_bomb():
    file = io.BytesIO()
    np.savez_compressed(
        file, format="csr", shape=[2, 2], data=np.zeros(content.SMALL_BYTES, np.uint8)
    )
    return file.getvalue()


@pytest.mark.parametrize("make", [gzip_bomb, npz_bomb])
def test_bombs_are_refused_in_little_memory(load, make):
    bomb = make()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="200 times its size"):
            load(bomb)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("limit", "at"), [("MAX_NODES", 3), ("MAX_EDGES", 2), ("MAX_BYTES", 8)])
def test_limits_are_inclusive(load, monkeypatch, limit, at):
    monkeypatch.setattr(content, limit, at)
    assert load("1 2\n2 3\n").graph.num_edges == 2
    with pytest.raises(ValueError, match=f"over the limit of {at}"):
        load("1 2\n2 3\n3 4\n")


def test_undirected_tops_up_each_direction_to_the_commoner(load):
    pairs = np.random.default_rng(0).integers(12, size=(300, 2))
    listed = np.zeros((12, 12), dtype=int)
    np.add.at(listed, tuple(pairs.T), 1)
    graph = load("".join(f"{s} {t}\n" for s, t in pairs), undirected=True).graph
    read = np.zeros_like(listed)
    np.add.at(read, tuple(graph.edge_index.numpy()), 1)
    assert (read == np.maximum(listed, listed.T)).all()


@pytest.mark.parametrize(
    ("before", "after", "format"),
    [
        ("1,2\n" * 2000 + "3,", "\n", None),
        ("0 1 2 3\n1 2 3 ", "\n", None),
        ("a pp ", "\n", "sif"),
        ("*Vertices 1\n1 ", "\n*Arcs\n", None),
        ('graph [ node [ id 0 label "', '" ] ]', None),
        ('<graphml><graph><node id="', '"/></graph></graphml>', None),
    ],
    ids=["edge list", "edge_index", "SIF", "Pajek", "GML", "GraphML"],
)
def test_a_huge_cell_is_refused_before_any_parser_sees_it(load, before, after, format):
    with pytest.raises(ValueError, match=r"line \d+ is over the limit of 16,777,216 bytes"):
        load(before + "7" * (content.MAX_CELL_BYTES + 1) + after, format=format)


def test_a_long_row_is_refused_wherever_it_stands(load):
    rows = "source,target,note\n" + "1,2,x\n" * 2000
    longest = "1,2," + "x " * (content.MAX_LINE_BYTES // 2 - 2)
    assert load(f"{rows}{longest}\n").graph.num_edges == 2001
    with pytest.raises(ValueError, match="line 2002 is over the limit of 1,048,576 bytes"):
        load(f"{rows}{longest}x\n")


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("edges.csv", "1,2\n")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (zipped(), "a zip archive of .'edges.csv'"),
        (bz2.compress(b"1 2\n"), "an archive"),
        (b"\n<!DOCTYPE html>\n<html>", "a web page"),
        (b"MATLAB 7.3 MAT-file\0", "HDF5.*-v7"),
        (b"\xd0\xcf\x11\xe0\0", "an old or encrypted Excel file"),
    ],
    ids=range(5),
)
def test_what_is_never_read_is_named(load, data, what):
    with pytest.raises(ValueError, match=f"this is {what}"):
        load(data)


def test_every_format_has_a_reader():
    assert set(reader._READERS) == {None, *FORMATS}
