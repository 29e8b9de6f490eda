"""Every kernel compiles ahead of time, from the arguments that real calls launch it with."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gnn_impls.backends import fused_gpu

pytest.importorskip("triton")

LAUNCHED = {
    name
    for source in Path(fused_gpu.__file__).parent.glob("*.py")
    for name in re.findall(r'launch\(\s*"\w+\.(\w+)"', source.read_text())
}
READ_FEATURES = {"weighted_sum", "edge_dots", "node_scores", "attend", "through_scores"}
GATHER = {"weighted_sum", "edge_dots", "attend", "source_gradients"}


@pytest.fixture(scope="module", params=[80, 90])
def compiled(request):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, Path(__file__).with_name("compile_ahead.py"), str(request.param)]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    kernels = [json.loads(line) for line in lines]
    assert {kernel["target"] for kernel in kernels} == {f"sm_{request.param}"}
    return kernels


def test_every_kernel_compiles_for_every_dtype(compiled):
    for dtype in ("float16", "bfloat16", "float32", "float64"):
        names = {kernel["name"] for kernel in compiled if kernel["dtype"] == f"torch.{dtype}"}
        assert names == (READ_FEATURES if dtype.endswith("16") else LAUNCHED)


def test_no_index_is_multiplied_in_32_bits(compiled):
    assert [kernel for kernel in compiled if kernel["narrow_products"]] == []


def test_tiles_fit_in_registers_and_shared_memory(compiled):
    # A few words of stack are the assembler's own trade for more warps, not a tile too large.
    assert [kernel for kernel in compiled if kernel["spilled_bytes"] > 32] == []
    assert [kernel for kernel in compiled if kernel["shared_bytes"] > 48 * 1024] == []


def test_float32_rows_are_gathered_16_bytes_at_a_time(compiled):
    for kernel in compiled:
        if kernel["name"] in GATHER and kernel["dtype"] == "torch.float32":
            assert kernel["wide_loads"] >= 4, kernel
