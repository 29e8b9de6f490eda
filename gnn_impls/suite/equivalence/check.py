"""The equivalence suite: every back end against the reference, PyG and known answers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch_geometric.nn
from torch import Tensor

from gnn_impls.backends import BackendUnavailable, registry
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.equivalence.cases import Case, all_cases
from gnn_impls.suite.equivalence.dropout import MaskReader
from gnn_impls.suite.equivalence.errors import (
    TOLERANCE,
    Check,
    Seal,
    Tensors,
    error,
    full_precision,
    worst,
    worst_of,
)
from gnn_impls.suite.equivalence.tensors import (
    differentiated,
    expected_tensors,
    redraw,
    results,
    tensors_of,
)
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.base import Known
from gnn_impls.suite.operators.reference import Inputs

KNOWN_ANSWER_TOLERANCE = 1e-9  # they are written to nine decimals
GRADCHECK_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Criterion:
    case: Case
    against: str
    tolerance: float
    run: Callable[[str, str], Check]  # takes a back end and a device


@dataclass(frozen=True)
class Attempt:
    trial: Criterion
    tensor: str  # the one that differs most, or what else went wrong
    error: float
    refusal: str | None = None  # why the back end does not take this case, which it need not

    @property
    def passed(self) -> bool:
        return self.error <= self.trial.tolerance


def trials(device: str = "cpu") -> list[Criterion]:
    """Every trial that `device` can run, smallest graph first within each kind."""
    found = list(_known_answers())
    for case in all_cases():
        tolerance = TOLERANCE[case.dtype]
        if "dropout" in case.options:
            found.append(Criterion(case, "dropout", tolerance, partial(_with_dropout, case)))
            continue
        dtype = str(case.dtype).removeprefix("torch.")
        found.append(Criterion(case, dtype, tolerance, partial(against_reference, case)))
        if case.dtype == torch.float32 and "-directed-" in case.name:
            found.append(Criterion(case, "again", tolerance, partial(_called_again, case)))
        if case.dtype == torch.float64 and _pyg_can_run(case):
            found.append(Criterion(case, "PyG", tolerance, partial(_against_pyg, case)))
        if case.gradcheck:
            found.append(
                Criterion(case, "gradcheck", GRADCHECK_TOLERANCE, partial(_gradcheck, case))
            )
    if device == "mps":  # it has no float64, which the search for a dropout mask needs too
        return [t for t in found if t.case.dtype != torch.float64 and t.against != "dropout"]
    return found


def attempt(trial: Criterion, backend: str, device: str) -> Attempt:
    try:
        with full_precision():
            check = trial.run(backend, device)
    except Exception as failure:  # a plug-in may raise anything
        if isinstance(failure, BackendUnavailable) and _may_refuse(trial.case, backend):
            return Attempt(trial, "", 0.0, str(failure))
        return Attempt(trial, f"it raised {type(failure).__name__}: {failure}", math.inf)
    return Attempt(trial, f"{check.tensor} {check.fault}".strip(), check.error)


def against_reference(case: Case, backend: str, device: str) -> Check:
    layer, inputs = case.layer(device, backend=backend), case.inputs(device)
    actual, expected, changed = _in_both_modes(case, layer, inputs)
    return changed or _compared(actual, expected, case)


def _may_refuse(case: Case, backend: str) -> bool:
    """A plug-in may refuse any call, and ours only edge scores, dropout and optional kinds."""
    if backend not in (*registry.BUILT_IN, "auto"):
        return True
    has_extras = "edge_dim" in case.options or "dropout" in case.options
    return has_extras or find_operator(case.model).kind.is_optional


def _in_both_modes(case: Case, layer: Any, inputs: Inputs) -> tuple[Tensors, Tensors, Check | None]:
    """What the layer gives, what it should give, and any input that it changed."""
    expected, upstream = expected_tensors(find_operator(case.model), layer, inputs, True)
    assert upstream is not None
    seal = Seal(tensors_of(layer, inputs) | {"output gradient": upstream})
    actual = results(case.call(layer, inputs), differentiated(layer, inputs), upstream)
    # Inference takes other paths: no saved state, and a cached layout for fixed weights.
    inference = results(case.call(layer, _with_fixed_weights(inputs)), {}, None)
    actual["output in inference"] = inference["output"]
    expected["output in inference"] = expected["output"]
    return actual, expected, seal.broken()


def _with_fixed_weights(inputs: Inputs) -> Inputs:
    weight = inputs.edge_weight
    return inputs if weight is None else inputs._replace(edge_weight=weight.detach())


def _compared(actual: Tensors, expected: Tensors, case: Case) -> Check:
    """Where the output is wrong, the gradients are beside the point."""
    output = Check("output", error(actual["output"], expected["output"]))
    return output if output.error > TOLERANCE[case.dtype] else worst(actual, expected)


def _called_again(case: Case, backend: str, device: str) -> Check:
    """Twice on one layout, with new inputs. The first results must outlast the second calls."""
    layer, inputs = case.layer(device, backend=backend), _with_fixed_weights(case.inputs(device))
    rounds = []
    for seed in range(2):
        redraw(layer, inputs, seed)
        rounds.append(_in_both_modes(case, layer, inputs))
    check = worst_of(*(changed or _compared(got, due, case) for got, due, changed in rounds))
    return check if check.fault else check._replace(tensor=f"{check.tensor}, over repeated calls")


def _with_dropout(case: Case, backend: str, device: str) -> Check:
    operator = find_operator(case.model)
    layer, inputs = case.layer(device, backend=backend), case.inputs(device)
    reader, call = MaskReader(operator, layer, inputs), case.call(layer, inputs)
    checks, masks = [], []
    for upstream in (expected_tensors(operator, layer, inputs, True)[1], None):
        actual = results(call, differentiated(layer, inputs), upstream)
        masks.append(reader.mask(actual["output"]))
        masked = inputs._replace(dropout=masks[-1])
        expected, _ = expected_tensors(operator, layer, masked, upstream is not None)
        checks.append(_compared(actual, expected, case))
    return worst_of(*checks, reader.fault(*masks))


def _pyg_can_run(case: Case) -> bool:
    return case.nodes > 0 and not isinstance(case.options.get("normalize"), str)


def _against_pyg(case: Case, backend: str, device: str) -> Check:
    layer, inputs = case.layer(device, backend=backend), case.inputs(device)
    peer, peer_inputs = case.layer("cpu", library=torch_geometric.nn), case.inputs("cpu")
    peer.load_state_dict(layer.state_dict())
    out = replace(case, unlisted=False).call(peer, peer_inputs)()
    upstream = torch.cos(torch.arange(len(out))[:, None] + out.detach())
    expected = results(lambda: out, differentiated(peer, peer_inputs), upstream)
    if case.weighted and not layer.add_self_loops:  # PyG's gradient is NaN at degree zero
        del expected["gradient of edge_weight"]
    wanted = differentiated(layer, inputs)
    return worst(results(case.call(layer, inputs), wanted, upstream.to(device)), expected)


def _gradcheck(case: Case, backend: str, device: str) -> Check:
    layer, inputs = case.layer(device, backend=backend), case.inputs(device)
    varied = {name: each for name, each in tensors_of(layer, inputs).items() if each.requires_grad}

    def call(*values: Tensor) -> Tensor:
        state: dict[str, Any] = dict(zip(varied, values, strict=True))
        given = inputs._replace(**{name: state.pop(name) for name in inputs._fields & state.keys()})
        return case.call(lambda *each: torch.func.functional_call(layer, state, each), given)()

    agrees = torch.autograd.gradcheck(
        call,
        tuple(varied.values()),
        atol=GRADCHECK_TOLERANCE,
        rtol=GRADCHECK_TOLERANCE,
        nondet_tol=1e-12,
        fast_mode=True,
        raise_exception=False,
    )
    return Check("a gradient, against finite differences", 0.0 if agrees else math.inf)


def _known_answers() -> Iterator[Criterion]:
    for model in MODELS:
        for number, known in enumerate(find_operator(model).known_answers):
            case = Case(f"{model}-known{number}", model, len(known.x), known.edges, known.options)
            yield Criterion(
                case, "known", KNOWN_ANSWER_TOLERANCE, partial(_known_answer, case, known)
            )


def _known_answer(case: Case, known: Known, backend: str, device: str) -> Check:
    """One channel in and out, weight 1, no bias; in GAT only the source scores."""
    layer = case.layer(device, in_channels=1, out_channels=1, bias=False, backend=backend)
    for name, parameter in layer.named_parameters():
        torch.nn.init.constant_(parameter, name != "att_dst" and not name.endswith("bias"))
    column = partial(torch.tensor, dtype=torch.float64, device=device)
    weight = None if known.weights is None else column(known.weights)
    out = case.call(layer, Inputs(column(known.x)[:, None], case.edge_index().to(device), weight))()
    return Check(f"output ({known.name})", error(out, column(known.expected)[:, None]))
