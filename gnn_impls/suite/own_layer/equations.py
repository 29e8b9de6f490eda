"""The layers' equations as named steps on dense tensors. A mistake changes some of the steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.graph import Normalize
from gnn_impls.suite.equivalence.errors import Tensors
from gnn_impls.suite.own_layer.calling import Calling
from gnn_impls.suite.own_layer.parameters import Binding
from gnn_impls.suite.own_layer.trials import Trial
from gnn_impls.suite.own_layer.watching import Activation

Step = Callable[["Terms"], object]
# Of the target's degree and of the source's.
_POWERS = {True: (-0.5, -0.5), "row": (-1, 0), False: (0, 0)}

# Axes stand in the order targets, sources, heads, channels.
_SHARED: dict[str, Step] = {
    "looped": lambda t: t.listed + t.loops().diag(),
    "h": lambda t: t.mapped("lin", "lin_l"),
    "summed": lambda t: torch.einsum("tshc,shc->thc", t.alpha, t.h),
    "joined": lambda t: t.summed.flatten(1) if t.binding.concat else t.summed.mean(1),
    "output": lambda t: t.joined + t.tensors.get("bias", 0),
}
_ATTENTION: dict[str, Step] = _SHARED | {
    "count": lambda t: t.looped[:, :, None, None],
    "dot": lambda t: lambda rows, name: (rows * t.tensors[name]).sum(-1, keepdim=True),
    "bent": lambda t: F.leaky_relu(t.pairs, t.equation.slope),
    "masked": lambda t: t.scores + t.count.log(),
    "share": lambda t: t.masked.softmax(1),
    "alpha": lambda t: t.share.nan_to_num(),
    "skip": lambda t: t.x @ t.tensors["res.weight"].T if "res.weight" in t.tensors else 0,
    "output": lambda t: t.joined + t.skip + t.tensors.get("bias", 0),
}
STEPS: dict[str, dict[str, Step]] = {
    "gcn": {
        **_SHARED,
        "counted": lambda t: t.looped,
        "degree": lambda t: t.counted.sum(1).clamp(min=int(t.equation.floors_degree)),
        "powers": lambda t: _POWERS[t.equation.normalize],
        "factor": lambda t: torch.outer(*(t.degree.pow(p).nan_to_num(posinf=0) for p in t.powers)),
        "matrix": lambda t: t.factor * t.looped,
        "alpha": lambda t: t.matrix[:, :, None, None],
    },
    "gat": {
        **_ATTENTION,
        "pairs": lambda t: t.dot(t.h, "att_dst")[:, None] + t.dot(t.h, "att_src"),
        "scores": lambda t: t.bent,
    },
    "gatv2": {
        **_ATTENTION,
        "pairs": lambda t: t.mapped("lin_r", "lin_l")[:, None] + t.h,
        "scores": lambda t: t.dot(t.bent, "att"),
    },
}


class Mistake:
    """What a student is told, and for some steps a function of (all terms, the right value)."""

    def __init__(self, text: str, **changes: Callable[["Terms", Any], object]) -> None:
        self.text, self.changes = text, changes


class Equation(NamedTuple):
    """The conventions of a layer, and its mistakes."""

    # How it adds self-loops: "" (not at all), or to a listed one's weight w it does
    # "fill" (keeps w), "add" (w + 1) or "set" (1).
    loops: str = ""
    normalize: Normalize = False
    slope: float = 0.2
    dropout: float = 0.0  # of the attention
    ending: Activation = Activation()
    reverse: bool = False  # the graph's first axis is the target
    ignores_weights: bool = False
    floors_degree: bool = False  # at 1
    mistakes: tuple[Mistake, ...] = ()


class Terms:
    """An equation on one trial. Each step is an attribute, computed when it is first read."""

    equation: Equation
    binding: Binding
    listed: Tensor

    def __init__(self, equation: Equation, binding: Binding, values: Tensor, trial: Trial) -> None:
        self.equation, self.binding, self.x = equation, binding, trial.x
        self.tensors: Tensors = binding.tensors(values * trial.gain)
        weight = None if equation.ignores_weights else trial.weight
        listed = Calling("dense").graph(trial.edges, weight, trial.x)
        self.listed = listed if equation.reverse else listed.T

    def __getattr__(self, step: str) -> Any:
        value = STEPS[self.binding.model][step](self)
        for mistake in self.equation.mistakes:
            value = mistake.changes[step](self, value) if step in mistake.changes else value
        setattr(self, step, value)
        return value

    def loops(self) -> Tensor:
        own = self.listed.diagonal()
        added = {"": 0 * own, "fill": (own == 0).to(own), "add": 1 + 0 * own, "set": 1 - own}
        return added[self.equation.loops]

    def mapped(self, *names: str) -> Tensor:
        """The features by head, under the first of these linear maps that the layer has."""
        name = next(each for each in names if f"{each}.weight" in self.tensors)
        h = F.linear(self.x, self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias"))
        return h.unflatten(1, (self.binding.heads, self.binding.channels))
