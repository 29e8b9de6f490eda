"""What every aggregation says about itself. Code elsewhere asks this, and never tests a name.

Shapes: S sources, T targets, E edges, and F features or H heads of C channels.
"""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import Tensor

from gnn_impls.aggregations.pairs import Pairs
from gnn_impls.aggregations.request import Request
from gnn_impls.graph import Graph

if TYPE_CHECKING:
    from gnn_impls.backends import Backend

AGGREGATIONS: dict[str, type[Aggregation]] = {}  # by their `method`


class BackendUnavailable(ValueError):
    """The named back end cannot do this work here. The message says why."""


@dataclass(frozen=True, kw_only=True)
class Aggregation:
    """One call's tensors and settings. A layer makes it, and it reaches the kernels unchanged."""

    method: ClassVar[str]  # of `Backend`, with `prepare_` before it for the layout
    title: ClassVar[str]  # in messages
    kernels: ClassVar[str]  # its module in each fused back end
    is_optional: ClassVar[bool] = False  # whether a plug-in may pass the check without it

    # The fields that are tensors, then those of them with a row per node or per edge.
    operands: ClassVar[tuple[str, ...]]
    node_operands: ClassVar[tuple[str, ...]] = ("x",)
    edge_operands: ClassVar[tuple[str, ...]] = ()
    numbers: ClassVar[tuple[str, ...]] = ()  # the fields that are floats
    row_axes: ClassVar[int] = 1  # of a node's row: [F], or [H, C]

    # Its cost. Each pair is for inference, then for training.
    is_product: ClassVar[bool] = False  # with a matrix that does not depend on the features
    scores_rows: ClassVar[bool] = False  # a score needs a whole row for its pair of nodes
    scores_by_product: ClassVar[bool] = False  # all scores are one product of two matrices
    rows_read: ClassVar[tuple[int, int]] = (1, 2)  # for each edge, by a fused kernel
    scores_read: ClassVar[tuple[int, int]] = (1, 2)  # for each edge and head, likewise

    x: Tensor = None  # type: ignore[assignment]  # the sources' rows, maybe with a batch axis
    linear: Tensor | None = None  # [F', F] still to be applied to x; never with a batch
    bias: Tensor | None = None  # one row of the output
    dropout = 0.0  # attention has a field for it
    seed: Tensor | None = None  # [1] int64, which a fused back end draws for its dropout

    def __init_subclass__(cls) -> None:
        if "method" in vars(cls):
            AGGREGATIONS[cls.method] = cls

    @classmethod
    def prepare(cls, backend: Backend, graph: Graph, request: Request) -> Any:
        """The back end's layout for `graph`. By default that is the edges."""
        edges, prepare = request.edges(graph), getattr(backend, f"prepare_{cls.method}", None)
        return edges if prepare is None else prepare(edges, request.dtype)

    def run(self, backend: Backend, layout: Any) -> Tensor:
        """Call the back end's method. There is no batch axis here."""
        return getattr(backend, self.method)(layout, self)

    def formula(self, pairs: Pairs, keep: Tensor | None = None) -> Tensor:
        """The result in plain torch. `keep`, [E, H], scales the attention weights for dropout."""
        raise NotImplementedError

    def row_shape(self) -> torch.Size:
        """Of one target's result."""
        raise NotImplementedError

    def shape(self, targets: int) -> tuple[int, ...]:
        """Of the result."""
        batch = self.x.shape[: -1 - self.row_axes] if self.linear is None else ()
        return *batch, targets, *self.row_shape()

    def over(self, graph: Graph, backend: Backend | None) -> tuple[Graph, Self]:
        """Fit the operand `edge` to the layout's edges. `backend` is None under `auto`."""
        return graph, self

    def unread(self, wanted: Set[str]) -> Set[str]:
        """The operands whose values no derivative of the `wanted` ones depends on."""
        return {"bias"}

    def tensors(self) -> list[Tensor | None]:
        return [*map(vars(self).get, self.operands)]

    def holding(self, tensors: Iterable[Tensor | None]) -> Self:
        """The same settings, with these in place of `tensors()`."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        vars(other).update(zip(self.operands, tensors, strict=True))
        return other

    def changed(self, **fields: object) -> Self:
        """`dataclasses.replace` at a fifth of its cost. `torch.compile` cannot trace it."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **fields)
        return other

    def folded(self, first: int, count: int) -> Self:
        """A part of a batch on one graph, as more columns or more heads of a single call."""

        def fold(name: str, tensor: Tensor) -> Tensor:
            if name in self.node_operands:
                return tensor[first : first + count].transpose(0, 1).flatten(1, 2)
            return torch.cat([tensor] * count, dim=int(name in self.edge_operands))

        named = zip(self.operands, self.tensors(), strict=True)
        return self.holding(None if each is None else fold(name, each) for name, each in named)

    def rows(self) -> Tensor:
        """The sources' rows, after the linear map if there is one."""
        if self.linear is None:
            return self.x
        return (self.x @ self.linear.T).unflatten(1, self.row_shape())

    def with_bias(self, out: Tensor) -> Tensor:
        return out if self.bias is None else out + self.bias
