import math

import pytest
import torch

from gnn_impls import register_backend
from gnn_impls.backends.edge_list import EdgeList, propagate
from gnn_impls.backends.softmax import edge_scores
from gnn_impls.suite.equivalence.check import attempt, trials
from gnn_impls.suite.equivalence.errors import error


def failures(backend, device, against=None):
    chosen = [trial for trial in trials(device) if against in (None, trial.against)]
    outcomes = [attempt(trial, backend, device) for trial in chosen]
    return [(o.trial.case.name, o.tensor, o.error) for o in outcomes if not o.passed]


@pytest.mark.parametrize("against", sorted({trial.against for trial in trials()}))
def test_every_back_end_agrees(device_backend, device, against):
    assert failures(device_backend, device, against) == []


def test_auto_agrees(device):
    assert failures("auto", device, "float32") == []


class Transposed(EdgeList):
    name = "transposed"

    def gcn(self, layout, x):
        source, target, coefficients = layout
        return propagate(target, source, coefficients, x)


class SoftmaxOverHeads(EdgeList):
    name = "softmax_over_heads"

    def gat(self, layout, h, attention):
        return propagate(*layout, edge_scores(*layout, h, attention).softmax(dim=1), h)


class WrongGradient(EdgeList):
    name = "wrong_gradient"

    def gcn(self, layout, x):
        return super().gcn(layout, x + 0.01 * (x - x.detach()))


@pytest.mark.parametrize(
    ("wrong", "tensor"),
    [(Transposed, "output"), (SoftmaxOverHeads, "output"), (WrongGradient, "gradient")],
)
@pytest.mark.parametrize("against", ["float32", "PyG"])
def test_a_planted_fault_is_caught(wrong, tensor, against):
    found = failures(register_backend(wrong).name, "cpu", against)
    assert found
    assert against == "PyG" or all(name.startswith(tensor) for _, name, _ in found)


def test_gradcheck_and_known_answers_can_fail():
    assert failures(register_backend(WrongGradient).name, "cpu", "gradcheck")
    assert failures(register_backend(Transposed).name, "cpu", "known")


def test_nan_and_another_shape_equal_nothing():
    nan = torch.tensor([math.nan])
    assert error(nan, nan) == error(nan, torch.ones(1)) == error(torch.ones(1), nan) == math.inf
    assert error(torch.ones(2, 1), torch.ones(2)) == math.inf
