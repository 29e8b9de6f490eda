"""Every kernel compiles ahead of time, from the arguments that real calls launch it with."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gnn_impls.backends import fused_gpu
from gnn_impls.backends.fused_gpu import runtime

pytest.importorskip("triton")

LAUNCHED = {
    name
    for source in Path(fused_gpu.__file__).parent.glob("*.py")
    for name in re.findall(r'launch\(\s*"\w+\.(\w+)"', source.read_text())
}
GATHER = {
    "weighted_sum",
    "edge_dots",
    "attend",
    "source_gradients",
    "attend_pairs",
    "pair_gradients",
}
READ_FEATURES = GATHER - {"source_gradients"} | {"node_scores", "through_scores"}


@pytest.fixture(scope="module", params=[80, 90])
def compiled(request):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, Path(__file__).with_name("compile_ahead.py"), str(request.param)]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    kernels = [json.loads(line) for line in lines]
    assert {kernel["target"] for kernel in kernels} == {f"sm_{request.param}"}
    return kernels


@pytest.mark.slow
def test_every_kernel_compiles_for_every_dtype(compiled):
    for dtype in ("float16", "bfloat16", "float32", "float64"):
        names = {kernel["name"] for kernel in compiled if kernel["dtype"] == f"torch.{dtype}"}
        assert names == (READ_FEATURES if dtype.endswith("16") else LAUNCHED - {"list_kept"})
    assert {kernel["name"] for kernel in compiled} == LAUNCHED


@pytest.mark.slow
def test_no_index_is_multiplied_in_32_bits(compiled):
    assert [kernel for kernel in compiled if kernel["narrow_products"]] == []


@pytest.mark.slow
def test_tiles_fit_in_registers_and_shared_memory(compiled):
    assert [kernel for kernel in compiled if kernel["spilled_bytes"]] == []
    assert [kernel for kernel in compiled if kernel["shared_bytes"] > 48 * 1024] == []


@pytest.mark.slow
def test_float32_rows_of_any_width_are_gathered_16_bytes_at_a_time(compiled):
    gathers = [k for k in compiled if k["name"] in GATHER and k["dtype"] == "torch.float32"]
    assert {7, 47, 121} <= {kernel["channels"] for kernel in gathers}
    assert [kernel for kernel in gathers if kernel["wide_loads"] < runtime.EDGES_PER_STEP] == []
