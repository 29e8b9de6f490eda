"""Turn a recorded message into the operands and the expression of an aggregation.

Only what has a wide row for each edge and needs a node's row goes to the kernel. Torch computes the
rest as PyG would, except that a linear map of node rows is applied to the nodes.
"""

import itertools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Message
from gnn_impls.aggregations.message import Expression, Reducer, Role
from gnn_impls.aggregations.operations import OPERATIONS
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recording import terms
from gnn_impls.layers.recording.terms import Term

MAX_STEPS = 64  # longer messages would take long to compile
_MAX_CANCELLING = 256  # how much larger rows may be than their differences: eight bits
_SAMPLED_EDGES = 64
_HALF = (torch.float16, torch.bfloat16)
_ROUNDS_OTHERWISE = "a kernel would round its message otherwise than PyG does"


def as_weighted_row(message: Term) -> tuple[Term, Term | None] | None:
    """The sources' rows and the edges' weights, if the message is no more than their product."""
    if (rows := _unviewed(message)).op == "source":
        return rows, None
    if rows.op == "mul" and all(isinstance(each, Term) for each in rows.inputs):
        one_each = (rows.shape[0], *[1] * (len(rows.shape) - 1))
        for source, weight in (rows.inputs, rows.inputs[::-1]):
            if _unviewed(source).op == "source" and weight.shape == one_each:
                return _unviewed(source), weight
    return None


class Lowering:
    """For one call's message, on the edges `index`."""

    def __init__(self, message: Term, index: Tensor) -> None:
        self._message, self._index = message, index
        self._computed: dict[Term, Tensor] = {}
        self._mapped: set[Term] = set()  # the rows that `_moved` made
        self._places: dict[tuple[Any, ...], int] = {}
        self._steps: list[tuple[Any, ...]] = []
        self._constants: list[float] = []
        self._operands: list[tuple[Role, Term, Term, bool]] = []

    def aggregation(self, reducer: Reducer) -> Message:
        message = self._message
        self._step(message, message, is_detached=False)
        if len(self._steps) > MAX_STEPS:
            raise Detour(f"its message has more than {MAX_STEPS} steps")
        if message.dtype in _HALF and reducer in ("max", "min") and len(self._steps) > 1:
            raise Detour(_ROUNDS_OTHERWISE)  # and so find other ties
        x, *others = tensors = [self._operand(*each) for each in self._operands]
        roles = tuple([each[0] for each in self._operands])
        record = Message(
            x=x,
            others=tuple(others),
            expression=Expression(roles, tuple(self._steps)),
            reducer=reducer,
            constants=tuple(self._constants),
        )
        if not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors)):
            return record
        # PyG keeps gathered copies, so the caller may change its own tensors before the backward.
        # Constant edge rows are the exception, since their copies would add a row for each edge.
        unread = record.unread(set())
        for place, (role, term, *_) in enumerate(self._operands):
            is_constant = role == "edge" and tensors[place].grad_fn is None
            if record.operands[place] not in unread and not is_constant and self._is_given(term):
                tensors[place] = tensors[place].clone()
        return record.holding(tensors)

    def computed(self, term: Term) -> Tensor:
        """By torch."""
        if term not in self._computed:
            self._computed[term] = tensor = self._compute(term)
            if tensor.dtype != term.dtype:
                raise Detour("autocast changes the dtype of its message")
        return self._computed[term]

    def _is_given(self, term: Term) -> bool:
        """Whether its memory may be the caller's."""
        if term.op in ("view", "detach"):
            return self._is_given(term.inputs[0])
        return term.op in ("whole", "source", "target") and term not in self._mapped

    def _compute(self, term: Term) -> Tensor:
        if term.op == "linear" and term.is_gathered:
            return self.computed(self._moved(term))
        inputs = [self.computed(each) if isinstance(each, Term) else each for each in term.inputs]
        match term.op:
            case "whole":
                return inputs[0]
            case "source" | "target":
                return _gathered(term, self._index)
            case "view":
                return inputs[0].reshape(term.shape)
            case "cast":
                return inputs[0].to(term.dtype)
            case "detach":
                return inputs[0].detach()
            case "cat":
                return torch.cat(inputs, dim=1)
            case "linear":
                return F.linear(*inputs)
        return OPERATIONS[term.op].in_torch(*inputs)

    def _step(self, term: Term | float, user: Term, is_detached: bool) -> int:
        """The place of the step that computes `term`, which is an input of `user`."""
        if not isinstance(term, Term):
            self._constants.append(term)
            self._steps.append(("constant", len(self._constants) - 1))
            return len(self._steps) - 1
        key = term, user.shape, is_detached
        if key not in self._places:
            self._places[key] = self._new_step(term, user, is_detached)
        return self._places[key]

    def _new_step(self, term: Term, user: Term, is_detached: bool) -> int:
        dtype = self._message.dtype
        if not term.is_gathered or term.width < user.width or term.op in ("source", "target"):
            self._operands.append((_role(term, user), term, user, is_detached))
            self._steps.append(("operand", len(self._operands) - 1))
            return len(self._steps) - 1
        if term.op in ("view", "detach"):
            return self._step(term.inputs[0], term.inputs[0], is_detached or term.op == "detach")
        is_comparison = term.op in OPERATIONS and not OPERATIONS[term.op].gradients
        typed = (
            [each for each in term.inputs if isinstance(each, Term)] if is_comparison else [term]
        )
        if any(each.dtype != dtype for each in typed) or (is_comparison and dtype in _HALF):
            raise Detour(_ROUNDS_OTHERWISE)
        if term.op == "cast":
            return self._step(term.inputs[0], term, is_detached)
        if term.op == "linear":
            return self._step(self._moved(term), term, is_detached)
        # Nothing flows back through a comparison, and PyG leaves such a gradient None.
        inputs = [
            self._step(each, term, is_detached or is_comparison or (term.op, place) == ("where", 2))
            for place, each in enumerate(term.inputs)
        ]
        self._steps.append((term.op, *inputs))
        return len(self._steps) - 1

    def _operand(self, role: Role, term: Term, user: Term, is_detached: bool) -> Tensor:
        tensor = term.inputs[0] if role in ("source", "target") else self.computed(term)
        tensor = tensor.detach() if is_detached else tensor
        if tensor.dtype != self._message.dtype:
            tensor = tensor.to(self._message.dtype)
        if role == "parameter":
            tensor = tensor.expand(1, *user.shape[1:])
        width = 1 if role == "weight" else user.width
        return tensor if tensor.shape[1:] == (width,) else tensor.reshape(len(tensor), width)

    def _moved(self, term: Term) -> Term:
        """A linear map of gathered rows, as a sum of mapped rows."""
        joined, weight, bias = term.inputs
        parts = list(terms.summands(joined))
        dtypes = {term.dtype, weight.dtype, *(part.dtype for part, _, _ in parts)}
        if dtypes not in ({torch.float32}, {torch.float64}) or joined.width != weight.width:
            raise Detour("its message has a linear map in a half type, or one that does not fit")
        weights: dict[Term, Tensor] = {}
        for part, column, sign in parts:
            own = self.computed(weight)[:, column : column + part.width]
            own = own if sign > 0 else -own
            weights[part] = weights[part] + own if part in weights else own
        nodes = [part.inputs[0] for part in weights if part.is_gathered]
        if sum(map(len, nodes)) > 2 * len(nodes) * term.shape[0]:
            raise Detour("its linear map costs less on so few edges than on the nodes")
        self._check_differences([each for each in parts if each[0].is_gathered])
        total, addend = None, bias and self.computed(bias)
        for part, own in weights.items():
            rows = part.inputs[0] if part.is_gathered else self.computed(part)
            is_saved = own.requires_grad and torch.is_grad_enabled()
            rows, addend = F.linear(rows.clone() if is_saved else rows, own, addend), None
            # Such a value would spoil the weight's gradient even from a node with no edge.
            if not math.isfinite(rows.detach().sum()):
                raise Detour("its linear map meets a value that is not finite")
            op = part.op if part.is_gathered else "whole"
            mapped = Term(op, (rows,), term.shape, term.dtype, part.is_gathered)
            self._mapped.add(mapped)
            total = mapped if total is None else terms.elementwise("add", total, mapped)
        assert total is not None
        return total

    def _check_differences(self, parts: list[tuple[Term, int, int]]) -> None:
        """Close rows far from zero, such as map coordinates, lose their difference once mapped."""
        for (a, column, sign), (b, *other) in itertools.combinations(parts, 2):
            if other == [column, -sign] and a.shape == b.shape:
                index = self._index[:, :: self._index.shape[1] // _SAMPLED_EDGES + 1]
                first, second = (_gathered(each, index).detach() for each in (a, b))
                if first.abs().sum() > _MAX_CANCELLING * first.dist(second, 1):
                    raise Detour("its linear map takes small differences of large rows")


def _gathered(term: Term, index: Tensor) -> Tensor:
    ends = index[int(term.op == "target")].long()
    try:
        return term.inputs[0].index_select(0, ends)
    except (IndexError, RuntimeError):  # PyG has its own error
        raise Detour("edge_index names a node that has no row") from None


def _role(term: Term, user: Term) -> Role:
    if term.op in ("source", "target") and term.width == user.width:
        return "source" if term.op == "source" else "target"
    has_rows = len(term.shape) == len(user.shape) and term.shape[0] == user.shape[0]
    if has_rows and term.width in (1, user.width):
        return "weight" if term.width == 1 else "edge"
    if has_rows:
        raise Detour("its message broadcasts a number for each edge and head")
    return "parameter"


def _unviewed(term: Term) -> Term:
    return _unviewed(term.inputs[0]) if term.op == "view" else term
