"""Any elementwise message, and a sum, mean, max or min of it over each target's edges."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor

from gnn_impls.aggregations.base import Aggregation
from gnn_impls.aggregations.operations import OPERATIONS
from gnn_impls.aggregations.pairs import Listed, Pairs
from gnn_impls.aggregations.request import accumulation_dtype, cast

Reducer = Literal["sum", "mean", "max", "min"]
# What an operand has a row for, and so its shape: [S, F], [T, F], [E, F], [E, 1] or [1, F].
Role = Literal["source", "target", "edge", "weight", "parameter"]


class Expression(NamedTuple):
    """A message, as steps of which the last is its value. Kernels are compiled for each.

    A step is `("operand", k)`, `("constant", k)`, or an operation and the steps that it reads.
    """

    roles: tuple[Role, ...]  # of the operands
    steps: tuple[tuple[Any, ...], ...]


SOURCE_ROW = Expression(("source",), (("operand", 0),))


@dataclass(frozen=True, kw_only=True)
class Message(Aggregation):
    """`out[i] = reducer over e = j -> i of expression(e)`, or zero for a target with no edge.

    The operands are `x` and then `others`. All have one dtype.
    """

    method = "message"
    title = "aggregation of an elementwise message"
    kernels = "message"
    is_optional = True
    node_operands = ()

    expression: Expression
    reducer: Reducer
    others: tuple[Tensor, ...] = ()
    constants: tuple[float, ...] = ()

    @property
    def operands(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(map(str, range(len(self.expression.roles))))

    @property
    def selects(self) -> bool:
        return self.reducer in ("max", "min")

    def tensors(self) -> list[Tensor | None]:
        return [self.x, *self.others]

    def holding(self, tensors: Iterable[Tensor | None]) -> Self:
        x, *others = tensors
        return self.changed(x=x, others=tuple(others))

    def row_shape(self) -> torch.Size:
        return max(each.shape[1:] for each in (self.x, *self.others))

    def unread(self, wanted: Set[str]) -> Set[str]:
        return frozenset() if self.selects else _only_added(self.expression)

    def formula(self, pairs: Pairs, keep: Tensor | None = None) -> Tensor:
        assert isinstance(pairs, Listed)
        dtype = accumulation_dtype(self.x.dtype)
        gather = {"source": pairs.at_sources, "target": pairs.at_targets}
        values: list[Any] = []
        for name, *inputs in self.expression.steps:
            if name == "constant":
                values.append(self.constants[inputs[0]])
                continue
            if name == "operand":
                value = cast((self.x, *self.others)[inputs[0]], dtype)
                role = self.expression.roles[inputs[0]]
                value = gather[role](value) if role in gather else value
            else:
                value = OPERATIONS[name].in_torch(*[values[step] for step in inputs])
            values.append(cast(value, dtype))
        messages = values[-1].expand(len(pairs.target), *self.row_shape())
        if self.selects:
            return select(messages, pairs.target, pairs.num_targets, self.reducer)
        total = pairs.add_up(messages)
        if self.reducer == "sum":
            return total
        return total / pairs.add_up(messages.new_ones(len(messages), 1)).clamp(min=1)


def select(messages: Tensor, target: Tensor, targets: int, reducer: str) -> Tensor:
    """Each target's max or min, as PyG computes it. Tied messages share the gradient."""
    out, index = messages.new_zeros(targets, messages.shape[1]), target[:, None].expand_as(messages)
    return out.scatter_reduce(0, index, messages, f"a{reducer}", include_self=False)


@functools.cache
def zero_is_a_tie() -> bool:
    """Whether this torch lets the zero that `select` starts from take a share of the gradient."""
    with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):
        with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach):
            zero = torch.zeros(1, 1, requires_grad=True)
            out = select(zero, torch.zeros(1, dtype=torch.int64), 1, "max")
        return bool(torch.autograd.grad(out, zero)[0] < 1)


@functools.cache
def _only_added(expression: Expression) -> frozenset[str]:
    """The operands that reach the message through sums and differences alone."""
    read: set[int] = set()
    for place, (name, *inputs) in reversed([*enumerate(expression.steps)]):
        if name in OPERATIONS and (place in read or not OPERATIONS[name].is_additive):
            read.update(inputs)
    leaves = ((place, step) for place, step in enumerate(expression.steps) if step[0] == "operand")
    return frozenset(str(step[1]) for place, step in leaves if place not in read)
