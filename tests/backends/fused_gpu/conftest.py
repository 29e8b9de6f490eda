from collections import defaultdict

import pytest
import torch

from gnn_impls.backends.fused_gpu import FusedGpu, runtime, schedule
from gnn_impls.graph import Edges


@pytest.fixture
def device():
    """The card if there is one, and otherwise the CPU under the interpreter."""
    found = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if reason := FusedGpu().unavailable(found):
        pytest.skip(reason)
    return found


@pytest.fixture
def card_tiles(monkeypatch):
    """Make the interpreter use the very tiles that a card would."""
    monkeypatch.setattr(runtime, "INTERPRETER_SCALE", 1)


@pytest.fixture
def no_launches(card_tiles, monkeypatch):
    """Everything around the kernels runs as on a card, and they themselves do nothing."""
    monkeypatch.setattr(runtime, "has_triton", lambda: True)
    monkeypatch.setattr(runtime, "interpreted", lambda: True)
    monkeypatch.setattr(runtime, "_kernel", lambda name: defaultdict(lambda: lambda *_, **__: None))


@pytest.fixture
def edges(device, monkeypatch):
    """12 nodes with repeated edges: 0 is a hub as a target, 1 as a source, and 11 has no edge."""
    monkeypatch.setattr(schedule, "MIN_PIECE_EDGES", 6)
    index = torch.randint(11, (2, 60), generator=torch.Generator().manual_seed(0))
    index[1, :20], index[0, 20:40] = 0, 1
    return Edges(index.to(device), 12, device)


@pytest.fixture(params=[(11, 14), (15, 11)], ids=["more targets", "more sources"])
def bipartite(request, edges):
    sources, targets = request.param
    return Edges(edges.index, sources, edges.device, num_targets=targets)
