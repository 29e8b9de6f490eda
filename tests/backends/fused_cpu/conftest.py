import pytest

from gnn_impls.backends.fused_cpu.jit import runtime
from gnn_impls.backends.fused_cpu.jit.processor import CPU, describe

OTHERS = {
    "sapphirerapids": ("x86_64-linux-gnu", "+avx,+avx2,+f16c,+avx512f"),
    "znver3": ("x86_64-linux-gnu", "+avx,+avx2,+f16c,+sse4a"),
    "neoverse-n1": ("aarch64-linux-gnu", "+neon"),
    "generic": (CPU.target[0], ""),
}


@pytest.fixture(params=OTHERS)
def processor(request, monkeypatch):
    """Kernels take another processor's shapes, in this one's instructions, or in the most basic."""
    triple, features = OTHERS[request.param]
    other = describe(triple, request.param, features)
    facts = (
        vars(other)
        if request.param == "generic"
        else ["register_bytes", "registers", "has_tuned_blas"]
    )
    for fact in facts:
        monkeypatch.setattr(CPU, fact, getattr(other, fact))
    monkeypatch.setattr(runtime, "_compiled", {})
    return other
