"""Each test runs a copy of the package in a new process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gnn_impls

SUM_OF_ONES = """
import torch
from gnn_impls import GCNConv
from gnn_impls.backends.fused_cpu import runtime
layer = GCNConv(1, 1, normalize=False, bias=False, backend="fused_cpu")
torch.nn.init.ones_(layer.lin.weight)
out = layer(torch.ones(2, 1), torch.tensor([[0, 1], [1, 1]]))[1].item()
print(out, all(kernel.cache_hits for kernel in runtime._compiled.values()))
"""


@pytest.fixture
def kernels(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gnn_impls.__file__).parent, tmp_path / "gnn_impls", ignore=ignore)
    return tmp_path / "gnn_impls" / "backends" / "fused_cpu"


def python(code, kernels, **variables):
    root = kernels.parents[2]
    env = {**os.environ, "XDG_CACHE_HOME": str(root / "cache"), **variables}
    env.pop("NUMBA_CACHE_DIR", None)
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=root, env=env, text=True
    ).split()


def test_kernels_are_cached_until_a_helper_is_edited(kernels):
    assert python(SUM_OF_ONES, kernels) == ["2.0", "False"]
    assert python(SUM_OF_ONES, kernels) == ["2.0", "True"]
    helper = kernels / "vectors.py"
    helper.write_text(helper.read_text().replace('_arithmetic("fadd"', '_arithmetic("fsub"'))
    assert python(SUM_OF_ONES, kernels) == ["-2.0", "False"]


def test_an_install_that_cannot_be_written_to(kernels):
    (kernels / "__pycache__").touch()  # a file in the folder's place stops root too
    python(SUM_OF_ONES, kernels)
    assert python(SUM_OF_ONES, kernels) == ["2.0", "True"]
    assert python(SUM_OF_ONES, kernels, XDG_CACHE_HOME=os.devnull) == ["2.0", "False"]


def test_a_generic_cpu_gives_the_right_numbers(kernels):
    code = """
from gnn_impls.suite.equivalence.check import attempt, trials
chosen = [t for t in trials() if "hub-default" in t.case.name and t.against.startswith("float")]
print(len(chosen), all(attempt(trial, "fused_cpu", "cpu").passed for trial in chosen))
"""
    assert python(code, kernels, NUMBA_CPU_NAME="generic") == ["6", "True"]
