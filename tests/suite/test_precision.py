from dataclasses import replace

import pytest
import torch

from gnn_impls import check
from gnn_impls.suite.equivalence.check import attempt, trials
from gnn_impls.suite.equivalence.errors import Check, full_precision
from tests.suite.own_layer.tutorial_layers import DenseGCN

CUDA, CPU = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul


@pytest.fixture(autouse=True)
def _restored():
    with full_precision():
        yield


@pytest.mark.parametrize(
    ("write", "read", "value"),
    [
        (torch.set_float32_matmul_precision, torch.get_float32_matmul_precision, "high"),
        (torch.set_float32_matmul_precision, torch.get_float32_matmul_precision, "medium"),
        (lambda value: setattr(CUDA, "allow_tf32", value), lambda: CUDA.allow_tf32, True),
        (lambda value: setattr(CUDA, "fp32_precision", value), lambda: CUDA.fp32_precision, "tf32"),
    ],
)
def test_a_trial_runs_without_tf32_and_leaves_the_setting_as_it_was(write, read, value):
    seen = []

    def run(backend, device):
        seen.append((CUDA.fp32_precision, CPU.fp32_precision, CUDA.allow_tf32))
        return Check("output", 0.0)

    write(value)
    assert attempt(replace(trials()[0], run=run), "csr", "cpu").passed
    assert seen == [("ieee", "ieee", False)]
    assert (read(), CUDA.fp32_precision) == (value, "tf32")


def test_a_users_layer_is_checked_without_tf32():
    seen, layer = set(), DenseGCN()
    layer.register_forward_pre_hook(lambda *_: seen.add(torch.get_float32_matmul_precision()))
    torch.set_float32_matmul_precision("medium")
    assert check(layer).passed
    assert (seen, torch.get_float32_matmul_precision()) == ({"highest"}, "medium")
