"""Turn a recorded message into the operands and the expression of an aggregation.

Only what has a wide row for each edge and needs a node's row goes to the kernel. Torch computes the
rest as PyG would, except that a linear map of node rows is applied to the nodes.
"""

import functools
import math
import weakref
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Message
from gnn_impls.aggregations.message import Expression, Reducer, Role
from gnn_impls.aggregations.operations import OPERATIONS
from gnn_impls.graph.recent import same_values
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recording import terms
from gnn_impls.layers.recording.terms import ENDS, Term

MAX_STEPS = 64  # longer messages would take long to compile
_HALF = (torch.float16, torch.bfloat16)
_ROUNDS_OTHERWISE = "a kernel would round its message otherwise than PyG does"
_copies = weakref.WeakValueDictionary[object, Tensor]()  # that some backward pass still holds


class Lowering:
    """Splits one call's message, on the edges `index`, between torch and a kernel."""

    def __init__(self, message: Term, index: Tensor) -> None:
        self._message, self._index = message, index
        self._computed: dict[Term, Tensor] = {}
        self._mapped: set[Term] = set()  # the rows that `_moved` made
        self._copy = functools.cache(_copy_for_backward)  # two maps may read the same rows
        self._places: dict[tuple[Any, ...], int] = {}
        self._steps: list[tuple[Any, ...]] = []
        self._constants: list[float] = []
        self._operands: list[tuple[Role, Term, Term, bool]] = []

    def aggregation(self, reducer: Reducer) -> Message:
        message = self._message
        try:
            steps = self._step(message, message, is_detached=False) + 1
        except RecursionError:
            steps = MAX_STEPS + 1
        if steps > MAX_STEPS:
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
        unread = record.unread(set())
        for place, (_, term, *_) in enumerate(self._operands):
            if record.operands[place] not in unread and self._is_given(term):
                tensors[place] = self._copy(tensors[place])
        return record.holding(tensors)

    def computed(self, term: Term) -> Tensor:
        """The value of `term`, which torch computes."""
        if term not in self._computed:
            self._computed[term] = tensor = self._compute(term)
            if tensor.dtype != term.dtype:
                raise Detour("autocast changes the dtype of its message")
        return self._computed[term]

    def _is_given(self, term: Term) -> bool:
        """Whether its memory may be the caller's."""
        if term.op in ("view", "detach"):
            return self._is_given(term.inputs[0])
        return term.op in ("whole", *ENDS) and term not in self._mapped

    def _compute(self, term: Term) -> Tensor:
        if term.op == "linear" and term.is_gathered:
            return self.computed(self._moved(term))
        inputs = [self.computed(each) if isinstance(each, Term) else each for each in term.inputs]
        match term.op:
            case "whole":
                return inputs[0]
            case "source" | "target":
                try:
                    return inputs[0].index_select(0, self._index[ENDS.index(term.op)].long())
                except (IndexError, RuntimeError):  # PyG has its own error
                    raise Detour("edge_index names a node that has no row") from None
            case "view":
                return inputs[0].reshape(term.shape)
            case "cast":
                return inputs[0].to(term.dtype, copy=True)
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
        if not term.is_gathered or term.width < user.width or term.op in ENDS:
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
        tensor = term.inputs[0] if role in ENDS else self.computed(term)
        tensor = tensor.detach() if is_detached else tensor
        if tensor.dtype != self._message.dtype:
            tensor = tensor.to(self._message.dtype)
        if role == "parameter":
            tensor = tensor.expand(1, *user.shape[1:])
        width = 1 if role == "weight" else user.width
        return tensor if tensor.shape[1:] == (width,) else tensor.reshape(len(tensor), width)

    def _moved(self, term: Term) -> Term:
        """A linear map of joined rows, as a sum of maps of which those of node rows are cheap.

        A difference is still taken on each edge: mapping its two sides apart would lose its digits.
        """
        joined, weight, bias = term.inputs
        parts = terms.parts_of(joined)
        dtypes = {term.dtype, weight.dtype, joined.dtype}
        if dtypes not in ({torch.float32}, {torch.float64}) or joined.width != weight.width:
            raise Detour("its message has a linear map in a half type, or one that does not fit")
        nodes = [part.inputs[0] for part in parts if part.op in ENDS]
        if sum(map(len, nodes)) > 2 * len(nodes) * term.shape[0]:
            raise Detour("its linear map costs less on so few edges than on the nodes")
        weights = self.computed(weight).split([part.width for part in parts], dim=1)
        addend, mapped = bias and self.computed(bias), []
        for part, own in zip(parts, weights, strict=True):
            is_moved = part.op in ENDS
            rows = part.inputs[0] if is_moved else self.computed(part)
            if own.requires_grad and torch.is_grad_enabled() and self._is_given(part):
                rows = self._copy(rows)
            rows, addend = F.linear(rows, own, addend), None
            # Such a value would spoil the weight's gradient even from a node with no edge.
            if is_moved and not math.isfinite(rows.detach().sum()):
                raise Detour("its linear map meets a value that is not finite")
            op = part.op if is_moved else "whole"
            mapped.append(Term(op, (rows,), term.shape, term.dtype, is_moved))
        self._mapped.update(mapped)
        return functools.reduce(functools.partial(terms.elementwise, "add"), mapped)


def _copy_for_backward(tensor: Tensor) -> Tensor:
    """A copy, since the caller may change its tensor before the backward pass, as PyG allows.

    Layers that get the same constant, such as `edge_attr`, share one copy of it.
    """
    if tensor.requires_grad or not tensor.is_cpu:
        return tensor.clone()
    key = tensor.data_ptr(), tensor.shape, tensor.dtype
    kept = _copies.get(key)
    if kept is None or not same_values(tensor.contiguous(), kept):
        kept = _copies[key] = tensor.clone(memory_format=torch.contiguous_format)
    return kept


def _role(term: Term, user: Term) -> Role:
    if term.op in ENDS and term.width == user.width:
        return "source" if term.op == "source" else "target"
    has_rows = len(term.shape) == len(user.shape) and term.shape[0] == user.shape[0]
    if has_rows and term.width in (1, user.width):
        return "weight" if term.width == 1 else "edge"
    if has_rows:
        raise Detour("its message broadcasts a number for each edge and head")
    return "parameter"
