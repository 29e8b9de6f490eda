"""Compare a layer with the reference on one trial, and make a trial that fails tiny."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnn_impls.suite.equivalence.errors import TOLERANCE, Check, Tensors, error, worst
from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.calling import Result
from gnn_impls.suite.own_layer.parameters import by_parameter
from gnn_impls.suite.own_layer.reading import Reading
from gnn_impls.suite.own_layer.trials import Trial

# A layer that runs in float64 may still count its degrees in float32, or add an epsilon to them.
LAYER_TOLERANCE = {torch.float64: 1e-5, torch.float32: TOLERANCE[torch.float32]}
_SHRINKING_RUNS = 300
_SHOWN_NUMBERS, _SHOWN_CHANNELS = 200, 8


class Comparison(NamedTuple):
    trial: Trial
    result: Result
    expected: Tensors
    worst: Check
    agrees: bool

    def way(self) -> tuple[bool, str, str]:
        """How it differs."""
        return self.agrees, self.worst.tensor, self.result.raised[:24]


def compare(reading: Reading, trial: Trial, module: nn.Module | None = None) -> Comparison:
    values = reading.values * trial.gain
    expected, upstream = reading.expected(values, trial.x, trial.edges, trial.weight, True)
    result = reading.run(trial, upstream, module=module)
    tolerance = trial.tolerance(LAYER_TOLERANCE[reading.dtype])
    if trial.kind == trials.LARGE:  # its gradients are mostly rounding, and need only be finite
        finite = [name for name, each in result.tensors.items() if each.isfinite().all()]
        expected = {n: e for n, e in expected.items() if n == "output" or n not in finite}
    check = Check("output", error(result.output, expected["output"]))
    check = check if check.error > tolerance else worst(result.tensors, expected)
    return Comparison(trial, result, expected, check, check.error <= tolerance)


class Difference(NamedTuple):
    """The smallest input on which a layer was found to differ from the reference."""

    x: Tensor
    edge_index: Tensor  # in a matrix, the row and the column of each entry
    edge_weight: Tensor | None
    parameters: Tensors
    tensor: str  # the one that differs
    actual: Tensor | None
    expected: Tensor
    raised: str  # if there is no `actual`

    def __str__(self) -> str:
        inputs = {"x": self.x, "edge_index": self.edge_index, "edge_weight": self.edge_weight}
        lines = [f"This input of {len(self.x)} nodes shows it, and is in verdict.difference:"]
        for name, each in (inputs | self.parameters).items():
            if each is not None:
                is_shown = each.numel() <= _SHOWN_NUMBERS
                lines.append(f"- {name} = {each.tolist() if is_shown else f'<{each.shape}>'}")
        if self.actual is None:
            return "\n".join([*lines, f"There it raises {self.raised}"])
        if self.actual.shape != self.expected.shape:
            return "\n".join([*lines, f"There its output has the shape {[*self.actual.shape]}."])
        actual, expected = (torch.atleast_2d(t).flatten(1) for t in (self.actual, self.expected))
        gaps = (actual - expected).abs().nan_to_num(torch.inf)
        row, column = divmod(int(gaps.argmax()), gaps.shape[1])
        first = column - column % _SHOWN_CHANNELS
        lines.append(f"Row {row} of the {self.tensor}, from column {first}, is:")
        for name, tensor in (("yours", actual), ("expected", expected)):
            values = tensor[row, first : first + _SHOWN_CHANNELS].tolist()
            lines.append(f"  {name:<8}{''.join(f' {value:>10.6g}' for value in values)}")
        return "\n".join(lines)


def smallest(reading: Reading, failed: Comparison, others: list[Reading]) -> Difference:
    """Take nodes away while it differs in the same way, and none of the `others` explains it."""
    runs, candidates = 0, trials.smaller(failed.trial)
    while (trial := next(candidates, None)) and (runs := runs + 1) < _SHRINKING_RUNS:
        less = compare(reading, trial)
        is_explained = (each.explains(trial, less.result.output) for each in others)
        if less.way() == failed.way() and not any(is_explained):
            failed, candidates = less, trials.smaller(trial)
    trial, result, name = failed.trial, failed.result, failed.worst.tensor
    parameters = by_parameter(reading.layer, reading.values * trial.gain)
    tensors = result.tensors.get(name), failed.expected[name]
    return Difference(trial.x, trial.edges, trial.weight, parameters, name, *tensors, result.raised)
