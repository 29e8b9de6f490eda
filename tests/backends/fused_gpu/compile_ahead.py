"""Compile, for the GPU architecture named on the command line, what real layer calls launch.

Prints one JSON record per kernel variant. Needs no GPU, and must run without the interpreter.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from gnn_impls import Graph
from gnn_impls.backends import Attention
from gnn_impls.backends.fused_gpu import FusedGpu, runtime
from gnn_impls.graph import WeightedEdges

# dtype, heads, channels, and whether bias, dropout and weight gradients are all on or all off.
CASES = [
    (torch.float32, 8, 8, False),
    (torch.float32, 8, 8, True),
    (torch.float16, 8, 8, True),
    (torch.bfloat16, 1, 64, True),
    (torch.float64, 3, 300, True),
    (torch.float64, 1, 1, False),
]


def compile_instead_of_launching(architecture):
    """Return the dictionary that the compiled kernels will be put in."""
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        )
    )
    compiled, run = {}, triton.JITFunction.run

    def warm_up(self, *arguments, **options):
        kernel = run(self, *arguments, **{**options, "warmup": True})
        compiled[kernel.hash] = kernel, arguments[0].dtype

    triton.JITFunction.run = warm_up
    runtime.INTERPRETER_SCALE = 1
    return compiled


def call_everything(dtype, heads, channels, extras):
    backend, wide = FusedGpu(), torch.promote_types(dtype, torch.float32)
    edges = Graph.from_edge_index(torch.zeros(2, 300, dtype=torch.int64), 2)._edges  # a hub
    h = torch.ones(2, heads, channels, dtype=dtype, requires_grad=True)
    vector = torch.ones(heads, channels, dtype=wide)
    weight = torch.ones(edges.count, dtype=wide, requires_grad=extras)

    layout = backend.prepare_gcn(WeightedEdges(edges, weight, False, wide))
    backend.gcn_with_bias(
        layout, h.flatten(1), vector.flatten() if extras else None
    ).sum().backward()
    layout, attention = backend.prepare_gat(edges, wide), Attention(vector, vector, 0.2, extras / 2)
    backend.gat_with_bias(layout, h, attention, vector if extras else None).sum().backward()
    backend.gat_with_bias(layout, h.detach(), Attention(vector, vector, 0.2, 0.0), vector)


def describe(kernel, dtype):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    return {
        "name": kernel.name,
        "dtype": str(dtype),
        "target": re.search(r"\.target (sm_\d+)", kernel.asm["ptx"])[1],
        "registers": int(usage["REG"]),
        "spilled_bytes": int(usage["STACK"]),
        "shared_bytes": kernel.metadata.shared,
        "narrow_products": len(re.findall(r"arith\.(?:muli|shli) .*[ x]i32\b", kernel.asm["ttir"])),
        "wide_loads": len(re.findall(r"ld\.global\S*\.(?:v4\.b32|v2\.b64)", kernel.asm["ptx"])),
    }


if __name__ == "__main__":
    kernels = compile_instead_of_launching(int(sys.argv[1]))
    for case in CASES:
        call_everything(*case)
    for entry in kernels.values():
        print(json.dumps(describe(*entry)))
