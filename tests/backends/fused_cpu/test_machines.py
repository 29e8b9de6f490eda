"""Machines unlike this one, each in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REASON = """
import torch
from gnn_impls.backends.fused_cpu import FusedCpu
print(FusedCpu().unavailable(torch.device("cpu")))
"""


def python(*arguments, **variables):
    command, env = [sys.executable, *arguments], {**os.environ, **variables}
    return subprocess.check_output(command, env=env, text=True, cwd=Path(__file__).parents[3])


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("import sys; sys.modules['numba'] = None", "Numba cannot be imported"),
        ("import os; os.environ['NUMBA_DISABLE_JIT'] = '1'", "NUMBA_DISABLE_JIT"),
        ("import torch, gnn_impls.backends; torch.__file__ = 'elsewhere/x'", "torch's library"),
    ],
)
def test_a_broken_install_is_a_reason_and_not_an_error(fault, reason):
    assert reason in python("-c", fault + REASON)


def test_a_generic_cpu_gives_the_right_numbers():
    tests = str(Path(__file__).with_name("test_aggregations.py"))
    chosen = "hubs and (0-64 or pair) or half and False-dtype0"
    assert "passed" in python("-m", "pytest", "-q", tests, "-k", chosen, NUMBA_CPU_NAME="generic")
