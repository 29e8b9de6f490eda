"""The equivalence suite: every back end against the reference, PyG and known answers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from gnn_impls.catalog import MODELS
from gnn_impls.suite.equivalence.cases import IN_CHANNELS, Case, all_cases
from gnn_impls.suite.equivalence.errors import (
    TOLERANCE,
    actual_tensors,
    error,
    expected_tensors,
    worst,
)
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.base import Known
from gnn_impls.suite.operators.reference import Inputs

KNOWN_ANSWER_TOLERANCE = 1e-9  # they are written to nine decimals
GRADCHECK_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Trial:
    case: Case
    against: str
    tolerance: float
    run: Callable[[str, str], tuple[str, float]]  # (back end, device) -> (tensor, error)


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    tensor: str  # the one that differs most, or what was raised
    error: float

    @property
    def passed(self) -> bool:
        return self.error <= self.trial.tolerance


def trials(device: str = "cpu") -> list[Trial]:
    """Every trial that `device` can run, smallest graph first within each kind."""
    found = list(_known_answers())
    for case in all_cases():
        dtype, tolerance = str(case.dtype).removeprefix("torch."), TOLERANCE[case.dtype]
        found.append(Trial(case, dtype, tolerance, partial(_against_reference, case)))
        if case.dtype == torch.float64 and _pyg_can_run(case):
            found.append(Trial(case, "PyG", tolerance, partial(_against_pyg, case)))
        if case.dtype == torch.float64 and case.name.endswith(("looped-weighted", "ted-averaged")):
            found.append(Trial(case, "gradcheck", GRADCHECK_TOLERANCE, partial(_gradcheck, case)))
    return [trial for trial in found if device != "mps" or trial.case.dtype != torch.float64]


def attempt(trial: Trial, backend: str, device: str) -> Outcome:
    try:
        return Outcome(trial, *trial.run(backend, device))
    except Exception as failure:  # a plug-in may raise anything
        return Outcome(trial, f"it raised {type(failure).__name__}: {failure}", math.inf)


def _apply(layer: Any, x: Tensor, case: Case, weight: Tensor | None) -> Tensor:
    edge_index = case.edge_index().to(x.device)
    return layer(x, edge_index) if weight is None else layer(x, edge_index, weight)


def _tensors(layer: Any, x: Tensor, case: Case, weight: Tensor | None, upstream: Any) -> Any:
    call = partial(_apply, layer, x, case, weight)
    return actual_tensors(call, layer, x, weight, torch.arange(case.nodes), upstream)


def _against_reference(case: Case, backend: str, device: str) -> tuple[str, float]:
    layer, x, weight = case.inputs(device)
    layer.backend = backend
    inputs, everyone = Inputs(x, case.edge_index(), weight), torch.arange(case.nodes)
    expected, upstream = expected_tensors(find_operator(case.model), layer, inputs, everyone, True)
    actual = _tensors(layer, x, case, weight, upstream)
    # Inference takes other paths: no saved state, and a cached layout for fixed weights.
    fixed = None if weight is None else weight.detach()
    actual["output in inference"] = _tensors(layer, x, case, fixed, None)["output"]
    expected["output in inference"] = expected["output"]
    if error(actual["output"], expected["output"]) > TOLERANCE[case.dtype]:
        expected = {"output": expected["output"]}  # the gradients are then beside the point
    return worst(actual, expected)


def _pyg_can_run(case: Case) -> bool:
    return case.nodes > 0 and not isinstance(case.options.get("normalize"), str)


def _against_pyg(case: Case, backend: str, device: str) -> tuple[str, float]:
    layer, x, weight = case.inputs(device)
    layer.backend = backend
    peer = find_operator(case.model).build(IN_CHANNELS, library=pyg, **case.options).double()
    peer.load_state_dict(layer.state_dict())
    _, peer_x, peer_weight = case.inputs("cpu")
    upstream = torch.cos(
        torch.arange(case.nodes)[:, None] + _apply(peer, peer_x, case, peer_weight)
    )
    expected = _tensors(peer, peer_x, case, peer_weight, upstream.detach())
    loops = [source for source, target in case.edges if source == target]
    if len(loops) > len(set(loops)) or not layer.add_self_loops:
        # PyG gives a gradient to a loop that a later one replaced, and NaN at degree zero.
        expected.pop("gradient of edge_weight", None)
    return worst(_tensors(layer, x, case, weight, upstream.detach()), expected)


def _gradcheck(case: Case, backend: str, device: str) -> tuple[str, float]:
    layer, x, weight = case.inputs(device)
    layer.backend = backend
    names, parameters = zip(*layer.named_parameters(), strict=True)

    def call(x: Tensor, weight: Tensor | None, *values: Tensor) -> Tensor:
        state = dict(zip(names, values, strict=True))
        return _apply(
            lambda *inputs: torch.func.functional_call(layer, state, inputs), x, case, weight
        )

    inputs: Any = (x, weight, *parameters)
    agrees = torch.autograd.gradcheck(
        call,
        inputs,
        atol=GRADCHECK_TOLERANCE,
        rtol=GRADCHECK_TOLERANCE,
        nondet_tol=1e-12,
        fast_mode=True,
        raise_exception=False,
    )
    return "a gradient, against finite differences", 0.0 if agrees else math.inf


def _known_answers() -> Iterator[Trial]:
    for model in MODELS:
        for number, known in enumerate(find_operator(model).known_answers):
            case = Case(f"{model}-known{number}", model, len(known.x), known.edges, known.options)
            yield Trial(case, "known", KNOWN_ANSWER_TOLERANCE, partial(_known_answer, case, known))


def _known_answer(case: Case, known: Known, backend: str, device: str) -> tuple[str, float]:
    """One channel in and out, weight 1, no bias; in GAT only the source scores."""
    layer = find_operator(case.model).build(1, 1, bias=False, backend=backend, **case.options)
    for name, parameter in layer.named_parameters():
        torch.nn.init.constant_(parameter, name != "att_dst")
    column = partial(torch.tensor, dtype=torch.float64, device=device)
    weight = None if known.values is None else column(known.values)
    out = _apply(layer.to(device, torch.float64), column(known.x)[:, None], case, weight)
    return f"output ({known.name})", error(out, column(known.expected)[:, None])
