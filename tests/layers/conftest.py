import pytest
import torch

from gnn_impls.layers.road import TwoRoads


@pytest.fixture
def asserted_road(request, monkeypatch):
    """No call may run PyG's code, where PyG's numbers prove nothing, unless the test says so."""
    detours, note = [], TwoRoads._note

    def noting(layer, name, reason=""):
        if torch.compiler.is_compiling():
            return
        if name == "pyg":
            detours.append(reason)
        elif detours and "spmm" in detours[-1]:  # noted beforehand, in case no product follows
            detours.pop()
        note(layer, name, reason)

    monkeypatch.setattr(TwoRoads, "_note", noting)
    yield
    assert bool(detours) == bool(request.node.get_closest_marker("on_pygs_road")), detours
