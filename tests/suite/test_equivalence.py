import io
import math

import pytest
import torch

from gnn_impls import register_backend
from gnn_impls.backends import BackendUnavailable
from gnn_impls.backends.edge_list import EdgeList
from gnn_impls.backends.fused_gpu import FusedGpu
from gnn_impls.backends.registry import BUILT_IN
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.equivalence import survey
from gnn_impls.suite.equivalence.check import Attempt, attempt, trials
from gnn_impls.suite.equivalence.errors import error, worst
from tests.suite import wrong_backends as wrong

# Triton's interpreter is slow, and tests/backends/test_plain.py has quick tests of the others.
LEISURELY = ("fused_gpu", "article", "dense", "coo", "csr", "torch_sparse")


def outcomes(backend, device, against=None, model=None):
    chosen = [
        trial
        for trial in trials(device)
        if against in (None, trial.against) and model in (None, trial.case.model)
    ]
    return [attempt(trial, backend, device) for trial in chosen]


def failures(found):
    return [(each.trial.case.name, each.tensor, each.error) for each in found if not each.passed]


def faults_of(backend, against, model):
    found = outcomes(register_backend(backend).name, "cpu", against, model)
    return [tensor for _, tensor, _ in failures(found)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "device_backend",
    [pytest.param(name, marks=pytest.mark.slow if name in LEISURELY else ()) for name in BUILT_IN],
    indirect=True,
)
def test_every_back_end_agrees(device_backend, device, model):
    chosen = [trial for trial in trials(device) if trial.case.model == model]
    if (device_backend, model) == ("fused_gpu", "transformer"):
        assert "has no dot-product" in attempt(chosen[0], device_backend, device).refusal
        return
    if (device_backend, device) == ("fused_gpu", "cpu"):
        # The interpreter is slow, and these run the same kernels as the reference's trials.
        chosen = [trial for trial in chosen if trial.against != "PyG"]
    found = [attempt(trial, device_backend, device) for trial in chosen]
    assert failures(found) == []
    for case in (each.trial.case for each in found if each.refusal):
        assert device_backend in ("article", "dense"), case.name
        assert "edge_dim" in case.options and len(set(case.edges)) < len(case.edges)


def test_auto_agrees(device):
    assert failures(outcomes("auto", device, "float32")) == []


@pytest.mark.parametrize(
    ("backend", "model", "tensor"),
    [
        (wrong.Transposed, "gcn", "output"),
        (wrong.SoftmaxOverHeads, "gat", "output"),
        (wrong.WrongGradient, "gcn", "gradient"),
    ],
)
def test_a_planted_fault_is_caught(backend, model, tensor):
    assert {fault.split()[0] for fault in faults_of(backend, "float32", model)} == {tensor}
    assert faults_of(backend, "PyG", model)


def test_gradcheck_and_known_answers_can_fail():
    assert faults_of(wrong.WrongGradient, "gradcheck", "gcn")
    assert faults_of(wrong.Transposed, "known", "gcn")


@pytest.mark.parametrize("backend", [wrong.StaleBuffer, wrong.Cached, wrong.SharedOutput])
def test_a_fault_that_only_a_second_call_shows_is_caught(backend):
    assert set(faults_of(backend, "again", "gcn")) == {"output in inference, over repeated calls"}


def test_a_changed_input_is_caught():
    assert set(faults_of(wrong.Scribbles, "float32", "gat")) == {"att_dst was changed by a call"}


@pytest.mark.parametrize(
    ("backend", "fault"),
    [
        (wrong.NoDropout, "dropout keeps"),
        (wrong.WrongRate, "dropout keeps"),
        (wrong.OneMask, "dropout draws the same mask"),
        (wrong.AnotherMaskBackward, "gradient"),
    ],
)
def test_wrong_dropout_is_caught(backend, fault):
    assert any(found.startswith(fault) for found in faults_of(backend, "dropout", "gat"))


def test_a_plug_in_may_refuse_any_case_and_ours_only_an_optional_one(monkeypatch):
    def refuse(self, edges, dtype):
        raise BackendUnavailable("not today")

    monkeypatch.setattr(EdgeList, "prepare_gat", refuse)
    for each in outcomes("edge_list", "cpu", "float32", "gat"):
        assert each.passed == bool(each.refusal) == ("edge_dim" in each.trial.case.options)
    for each in outcomes(register_backend(wrong.Transposed).name, "cpu", "float32", "gat"):
        assert each.passed and each.refusal


@pytest.mark.parametrize(
    ("right", "given", "passes"),
    [(0, 0.01, True), (1e-3, -1e-3, True), (0, 5, False), (1, 1.01, False), (1e3, 1001, False)],
)
def test_only_a_bias_gradient_that_cancels_takes_its_weights_scale(right, given, passes):
    def gradients(bias):
        return {
            "gradient of lin.weight": torch.tensor([1e3]),
            "gradient of lin.bias": torch.tensor([float(bias)]),
        }

    assert (worst(gradients(given), gradients(right)).error < 1e-4) == passes


@pytest.mark.parametrize(
    ("models", "refused", "unlocks"),
    [(None, None, True), (["gcn"], None, False), (None, "dropout", False)],
)
def test_only_the_whole_suite_unlocks_fused_gpu(models, refused, unlocks, monkeypatch):
    def pretend(trial, backend, device):
        return Attempt(trial, "output", 0.0, "no" if trial.against == refused else None)

    passes = []
    monkeypatch.setattr(survey, "attempt", pretend)
    monkeypatch.setattr(survey.registry, "why_unavailable", lambda *_: None)
    monkeypatch.setattr(survey.proof, "record_pass", passes.append)
    survey.survey(["fused_gpu"], models, ["cpu"], None, io.StringIO())
    assert bool(passes) == unlocks


def test_an_aggregation_that_fused_gpu_lacks_does_not_lock_it(monkeypatch):
    passes = []
    monkeypatch.setattr(survey, "attempt", lambda trial, *_: Attempt(trial, "output", 0.0))
    monkeypatch.setattr(FusedGpu, "unavailable", lambda *_: None)
    monkeypatch.setattr(survey.proof, "record_pass", passes.append)
    (finding,) = survey.survey(["fused_gpu"], None, ["cpu"], None, io.StringIO())
    assert passes and set(finding.skipped.values()) == {"it has no dot-product attention"}


def test_nan_and_another_shape_equal_nothing():
    nan = torch.tensor([math.nan])
    assert error(nan, nan) == error(nan, torch.ones(1)) == error(torch.ones(1), nan) == math.inf
    assert error(torch.ones(2, 1), torch.ones(2)) == math.inf
