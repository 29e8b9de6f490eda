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

from gnn_impls.aggregations import Attention, PairAttention
from gnn_impls.backends.fused_gpu import FusedGpu, runtime
from gnn_impls.graph import Edges, WeightedEdges

# dtype, heads, channels, whether all options are on (bias, dropout, weight gradients, edge scores
# and separate targets), and whether there is a backward pass.
CASES = [
    (torch.float32, 8, 8, False, True),
    (torch.float32, 1, 7, True, True),
    (torch.float32, 1, 47, False, False),
    (torch.float32, 1, 121, False, False),
    (torch.float16, 8, 8, True, True),
    (torch.bfloat16, 8, 8, True, True),
    (torch.float64, 3, 300, True, True),
    (torch.float64, 1, 1, False, False),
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
        compiled[kernel.hash] = kernel, arguments[0].dtype, arguments[-6]

    triton.JITFunction.run = warm_up
    runtime.INTERPRETER_SCALE = 1
    return compiled


def call_everything(dtype, heads, channels, options, training):
    backend, wide = FusedGpu(), torch.promote_types(dtype, torch.float32)
    edges = Edges(torch.zeros(2, 300, dtype=torch.int64), 2, torch.device("cpu"))  # a hub
    h = torch.ones(2, heads, channels, dtype=dtype, requires_grad=training)
    vector = torch.ones(heads, channels, dtype=wide)
    per_edge = torch.ones(edges.count, heads, dtype=wide, requires_grad=options)
    bias, dropout = (vector, 0.5) if options else (None, 0.0)

    weighted = backend.prepare_gcn(WeightedEdges(edges, per_edge[:, 0], False, wide))
    additive = Attention(vector, vector, 0.2, dropout, *((h, per_edge) if options else ()))
    pair = PairAttention(h, vector, 0.2, dropout)
    outputs = [
        backend.gcn_with_bias(weighted, h.flatten(1), bias.flatten() if options else None),
        backend.gat_with_bias(backend.prepare_gat(edges, wide), h, additive, bias),
        backend.pair_with_bias(backend.prepare_pair(edges, wide), h, pair, bias),
    ]
    if training:
        sum(out.sum() for out in outputs).backward()
    if options:
        backend.kept(edges, heads, pair.changed(seed=torch.tensor([1])))


def describe(kernel, dtype, channels):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    return {
        "name": kernel.name,
        "dtype": str(dtype),
        "channels": channels,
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
