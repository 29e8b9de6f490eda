import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")

from gnn_impls.backends import registry
from gnn_impls.layers import recorded, road
from gnn_impls.suite.store import schema

# CI names the back ends that it installed, so that a skip cannot pass for a success.
REQUIRED = os.environ.get("GNN_IMPLS_REQUIRE", "").split()


def _require(name, device):
    if reason := registry.why_unavailable(name, torch.device(device)):
        (pytest.fail if name in REQUIRED and device == "cpu" else pytest.skip)(reason)
    return name


@pytest.fixture(params=registry.devices())
def device(request):
    return request.param


@pytest.fixture(params=list(registry.BUILT_IN))
def backend(request):
    """Each built-in back end that runs on the CPU."""
    return _require(request.param, "cpu")


@pytest.fixture(params=list(registry.BUILT_IN))
def device_backend(request, device):
    """Each built-in back end that runs on `device`."""
    return _require(request.param, device)


@pytest.fixture(autouse=True)
def _isolated():
    torch.manual_seed(0)
    before = {*registry._loaded, *registry.BUILT_IN}
    yield
    for name in set(registry._loaded) - before:
        del registry._loaded[name]


@pytest.fixture
def any_load(monkeypatch):
    """For a test that needs a winner from real timings, which a busy machine would not name."""
    monkeypatch.setattr(schema, "ENOUGH_CPU", 0)


@pytest.fixture
def any_size(monkeypatch):
    """On the tests' tiny graphs, `auto` would leave every recorded message to PyG, and more."""
    monkeypatch.setattr(recorded, "WORTH_RECORDING", 0)
    monkeypatch.setattr(road, "FEW_EDGES", 0)
