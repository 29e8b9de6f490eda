"""The equations that tutorial layers compute, right and wrong, each in a few dense lines."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.graph import Normalize
from gnn_impls.suite.equivalence.errors import Tensors
from gnn_impls.suite.own_layer.mistakes import Mistake
from gnn_impls.suite.own_layer.parameters import Binding
from gnn_impls.suite.own_layer.trials import Trial

ENDINGS: dict[str, Callable[[Tensor], Tensor]] = {"": torch.clone, "relu": F.relu, "elu": F.elu}
# These are recognised only to say that they belong outside the layer.
OTHER_ENDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": F.gelu,
    "leaky_relu": F.leaky_relu,
    "softmax": partial(torch.softmax, dim=1),
    "log_softmax": partial(torch.log_softmax, dim=1),
}
# The powers of the target's degree and of the source's.
POWERS: dict[Normalize | Mistake, tuple[float, float]] = {
    False: (0, 0),
    True: (-0.5, -0.5),
    "row": (-1, 0),
    Mistake.SOURCE_DEGREE: (0, -1),
    Mistake.NO_ROOT: (-1, -1),
    Mistake.POSITIVE_POWER: (0.5, 0.5),
    Mistake.TARGET_SIDE_ONLY: (-0.5, 0),
    Mistake.SOURCE_SIDE_ONLY: (0, -0.5),
}


class Equation(NamedTuple):
    """The conventions of a layer, and its mistakes."""

    # How it adds self-loops: "" (not at all), or to a listed one's weight w it does
    # "fill" (keeps w), "add" (w + 1) or "set" (1).
    loops: str = ""
    normalize: Normalize = False
    slope: float = 0.2
    ending: str = ""
    reverse: bool = False  # the graph's first axis is the target
    ignores_weights: bool = False
    floors_degree: bool = False  # at 1
    mistakes: tuple[Mistake, ...] = ()

    def is_right(self) -> bool:
        return not self.mistakes and self.ending in ENDINGS

    def end(self, out: Tensor) -> Tensor:
        return (ENDINGS | OTHER_ENDINGS)[self.ending](out)


def evaluate(equation: Equation, binding: Binding, tensors: Tensors, trial: Trial) -> Tensor:
    """The output before the `ending`."""
    h = F.linear(trial.x, tensors["lin.weight"], tensors.get("lin.bias"))
    h = h.unflatten(1, (binding.heads, binding.channels))
    listed = _matrix(equation, trial)
    if binding.model == "gcn":
        alpha = _normalised(equation, listed)[:, :, None]
    else:
        alpha = _attention(equation, listed, h, tensors)
    out = torch.einsum("tsh,shc->thc", alpha, h)
    join = torch.sum if Mistake.SUMMED_HEADS in equation.mistakes else torch.mean
    return (out.flatten(1) if binding.concat else join(out, 1)) + tensors.get("bias", 0)


def _matrix(equation: Equation, trial: Trial) -> Tensor:
    """[targets, sources]"""
    first, second = trial.edges
    is_plain = trial.weight is None or equation.ignores_weights
    values = trial.x.new_ones(len(first)) if trial.weight is None or is_plain else trial.weight
    matrix = trial.x.new_zeros(len(trial.x), len(trial.x))
    matrix.index_put_((first, second), values, accumulate=True)
    return matrix if equation.reverse else matrix.T


def _looped(equation: Equation, listed: Tensor) -> Tensor:
    own = listed.diagonal()
    added = {"": 0 * own, "fill": (own == 0).to(own), "add": 1 + 0 * own, "set": 1 - own}
    return listed + torch.diag(added[equation.loops])


def _normalised(equation: Equation, listed: Tensor) -> Tensor:
    made, looped = equation.mistakes, _looped(equation, listed)
    if Mistake.DOUBLE_LOOPS in made:
        looped = 2 * looped - listed
    counted = listed if {Mistake.UNCOUNTED_LOOPS, Mistake.LATE_LOOPS} & {*made} else looped
    counted = (counted != 0).double() if Mistake.UNWEIGHTED_DEGREE in made else counted
    degree = counted.sum(0 if Mistake.OUT_DEGREE in made else 1)
    degree = degree.clamp(min=1) if equation.floors_degree else degree
    powers = POWERS[next((each for each in made if each in POWERS), equation.normalize)]
    left, right = (degree.pow(power).nan_to_num(posinf=0) for power in powers)
    if Mistake.LATE_LOOPS in made:
        return left[:, None] * listed * right + (looped - listed)
    return left[:, None] * looped * right


def _attention(equation: Equation, listed: Tensor, h: Tensor, tensors: Tensors) -> Tensor:
    """[targets, sources, heads]"""
    made, count = equation.mistakes, _looped(equation, listed)[:, :, None]
    scores = (h * tensors["att_dst"]).sum(-1)[:, None] + (h * tensors["att_src"]).sum(-1)
    if Mistake.NO_LEAKY_RELU not in made:
        scores = F.leaky_relu(scores, equation.slope)
    if Mistake.NEGATED_SCORES in made:
        scores = -scores
    if Mistake.NO_MASK in made:
        return scores.softmax(1)
    if Mistake.LATE_MASK in made:
        return scores.softmax(1) * count
    if Mistake.ZERO_MASK in made:
        return (scores * count).softmax(1)
    if Mistake.SOFTMAX_OVER_HEADS in made:
        return scores.softmax(2) * count
    masked = scores + count.log()
    if Mistake.SOFTMAX_OVER_GRAPH in made:
        return masked.flatten(0, 1).softmax(0).view_as(masked)
    alpha = masked.softmax(0 if Mistake.SOFTMAX_OVER_TARGETS in made else 1)
    return alpha.nan_to_num(1 / len(h) if Mistake.FINITE_MASK in made else 0)
