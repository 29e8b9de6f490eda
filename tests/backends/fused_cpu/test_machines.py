"""Machines unlike this one, each in a new process."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import warnings, torch, gnn_impls
layer = gnn_impls.GATConv(3, 3)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
        layer(torch.ones(900, 3), torch.randint(900, (2, 9000))).sum().backward()
print(layer.road.name, [str(w.message) for w in caught if "gnn-impls" in str(w.message)])
"""


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("import sys; sys.modules['llvmlite'] = None", "llvmlite cannot be imported"),
        ("import llvmlite.binding as b; b.check_jit_execution = None", "cannot be built"),
        ("import torch, gnn_impls.layers; torch.__file__ = 'elsewhere/x'", "torch's library"),
    ],
)
@pytest.mark.slow
def test_a_broken_install_goes_on_with_csr_and_warns_once(fault, reason):
    command = [sys.executable, "-c", fault + PROGRAM]
    said = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[3])
    assert said.startswith("csr")
    assert said.count(reason) == 1
