import io
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from gnn_impls.data.files import ReadOptions, read_graph, saved


@pytest.fixture(autouse=True)
def matlab_loads_in_this_process(monkeypatch):
    """Starting Python for each .mat would take most of these tests' time. One test still does."""

    def run(command, input, capture_output):
        stdin, stdout = (SimpleNamespace(buffer=io.BytesIO(data)) for data in (input, b""))
        with mock.patch.multiple(sys, stdin=stdin, stdout=stdout):
            exec(command[-1], {})
        return SimpleNamespace(returncode=0, stdout=stdout.buffer.getvalue())

    monkeypatch.setattr(saved, "subprocess", SimpleNamespace(run=run))


@pytest.fixture
def load(tmp_path):
    def load(content, name="graph.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(path, ReadOptions(**options))

    return load


@pytest.fixture
def edges(load):
    """A file's edges by label, sorted, as in "a>b b>c" or with weights "a>b:0.5"."""

    def edges(content, **options):
        file = load(content, **options)
        listed = [f"{file.labels[s]}>{file.labels[t]}" for s, t in file.graph.edge_index.T.tolist()]
        if file.graph.edge_weight is not None:
            weights = file.graph.edge_weight.tolist()
            listed = [f"{edge}:{weight:g}" for edge, weight in zip(listed, weights, strict=True)]
        return " ".join(sorted(listed))

    return edges
