"""When the back end may run, be timed, and be picked by `auto`."""

import subprocess
import sys

import pytest
import torch

from gnn_impls.aggregations import AGGREGATIONS
from gnn_impls.backends import auto
from gnn_impls.backends.fused_gpu import FusedGpu, proof, runtime
from gnn_impls.graph import Edges

triton = pytest.importorskip("triton")
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """The empty cache folder of a machine with a pretend card and no interpreter."""
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Card A")
    return tmp_path


ON_A_BARE_NODE = """
import sys
for name in "asv cloudpickle matplotlib llvmlite pandas platformdirs scipy".split():
    sys.modules[name] = None  # so that importing it fails
import torch
from gnn_impls.backends.fused_gpu import proof
assert "triton" not in sys.modules and not torch.cuda.is_initialized()

import gnn_impls
device = "cuda" if torch.cuda.is_available() else "cpu"
graph = gnn_impls.Graph.from_edge_index(torch.tensor([[0, 1], [1, 0]])).to(device)
for backend in ("auto", "fused_gpu"):
    layer = gnn_impls.GATv2Conv(2, 2, backend=backend).to(device)
    layer(torch.ones(2, 2, device=device), graph).sum().backward()
"""


@pytest.mark.slow
def test_the_layers_need_only_torch_pyg_and_triton(device):
    subprocess.run([sys.executable, "-c", ON_A_BARE_NODE], check=True)


def test_auto_waits_for_the_check_and_says_so_once(cache, monkeypatch, recwarn):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(runtime, "why_nothing_launches", lambda: None)
    auto._warn_once.cache_clear()
    full = Edges(torch.ones(4, 4).nonzero().T, 4, CUDA)  # where a CPU would take `dense`

    def chosen():
        return {method: auto.choose(kind, full).name for method, kind in AGGREGATIONS.items()}

    before, in_triton = chosen(), ("gcn", "gat", "pair")
    assert {before[method] for method in in_triton} == {"csr"}
    assert "fused_gpu" not in before.values()
    proof.record_pass(CUDA)
    assert chosen() == before | dict.fromkeys(in_triton, "fused_gpu")
    assert sum("gnn-bench check --device cuda" in str(each.message) for each in recwarn) == 1


@pytest.mark.parametrize("setting", ["0", "1"])
def test_the_cpu_needs_the_interpreter_which_is_never_timed(monkeypatch, setting):
    monkeypatch.setenv("TRITON_INTERPRET", setting)
    assert (FusedGpu().unavailable(CPU) is None) == (setting == "1")
    assert (FusedGpu().untimed(CUDA) is None) == (setting == "0")
    assert "CUDA" in FusedGpu().unavailable(torch.device("mps"))


def test_without_triton_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(runtime, "has_triton", lambda: False)
    assert 'pip install ".[gpu]"' in FusedGpu().unavailable(CUDA)


@pytest.mark.parametrize("named", [None, "no-such-compiler"])
def test_without_a_c_compiler_it_is_unavailable(cache, monkeypatch, named):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("PATH", str(cache))
    monkeypatch.setenv("CC", named) if named else monkeypatch.delenv("CC", raising=False)
    assert f"needs a C compiler and finds no {named or 'gcc'}" in FusedGpu().unavailable(CUDA)


def test_a_driver_that_does_not_build_gives_its_reason(cache, monkeypatch):
    class Broken:
        @property
        def active(self):
            raise RuntimeError("Python.h: No such file")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setattr(triton.runtime, "driver", Broken())
    monkeypatch.setattr(runtime, "_why_no_driver", runtime._why_no_driver.__wrapped__)
    assert FusedGpu().unavailable(CUDA).endswith("Python.h: No such file")


def test_a_pass_is_remembered_until_it_is_forgotten(cache):
    proof.forget(CUDA)
    assert not proof.has_passed(CUDA)
    proof.record_pass(CUDA)
    assert proof.has_passed(CUDA)
    proof.forget(CUDA)
    assert not proof.has_passed(CUDA)


@pytest.mark.parametrize(
    "change",
    [
        (torch.cuda, "get_device_name", lambda device: "Card B"),
        (triton, "__version__", "0"),
        (torch, "__version__", "0"),
        (proof, "_sources", lambda: "edited"),
    ],
    ids=["card", "triton", "torch", "sources"],
)
def test_a_pass_holds_only_for_what_was_checked(cache, monkeypatch, change):
    proof.record_pass(CUDA)
    monkeypatch.setattr(*change)
    assert not proof.has_passed(CUDA)


def test_the_cpu_and_the_interpreter_prove_nothing(cache, monkeypatch):
    proof.record_pass(CPU)
    with monkeypatch.context() as patch:
        patch.setenv("TRITON_INTERPRET", "1")
        proof.record_pass(CUDA)
    assert not any(cache.iterdir())
    proof.record_pass(CUDA)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert not proof.has_passed(CUDA)
