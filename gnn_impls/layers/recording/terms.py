"""The tensors that a message would compute, each with its real shape and dtype but no values.

A term is *gathered* if it comes from rows of the nodes, and then it knows its axis of edges. Any
other is *whole*. Whether a whole term has a row per edge shows only when it meets a gathered one,
as it does in PyG, so an edge count that equals a width misleads nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import torch

from gnn_impls.aggregations.operations import OPERATIONS
from gnn_impls.layers.inputs import Detour

ENDS = ("source", "target")
MIXES_EDGES = "its message mixes the edges"


class Misfit(Detour):
    """Another call of the same layer may well be served."""


@dataclass(eq=False, slots=True)
class Term:
    # A key of OPERATIONS, or one of: "whole", "source" and "target", whose input is a tensor, and
    # "view", "cast", "detach", "cat" and "linear".
    op: str
    inputs: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: torch.dtype
    is_gathered: bool = False  # its first axis is then that of the edges

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def costly_terms(self) -> set["Term"]:
        """Those in it that PyG computes on each edge, other than sums and differences."""
        found, waiting = {self}, [self]
        for term in waiting:
            parts = {each for each in term.inputs if isinstance(each, Term) and each.is_gathered}
            waiting += parts - found
            found |= parts
        return {each for each in found if each.op not in (*ENDS, "view", "cat", "add", "sub")}


def elementwise(op: str, *inputs: Term | float) -> Term:
    terms = [each for each in inputs if isinstance(each, Term)]
    shape, dtype, is_gathered = terms[0].shape, terms[0].dtype, False
    for term in terms:
        if term.shape != shape:
            shape = _broadcast(shape, term.shape)
    for term in terms:
        if term.is_gathered:
            is_gathered = True
            check_not_joined(term)
            if len(term.shape) != len(shape) or term.shape[0] != shape[0]:
                raise Misfit(MIXES_EDGES)
    is_usual = dtype.is_floating_point and OPERATIONS[op].gradients
    if not is_usual or any(term.dtype != dtype for term in terms):
        dtype = OPERATIONS[op].in_torch(*map(_sample, inputs)).dtype
    return Term(op, inputs, shape, dtype, is_gathered)


def view(term: Term, sizes: Sequence[int]) -> Term:
    check_not_joined(term)
    count, known = math.prod(term.shape), math.prod(size for size in sizes if size != -1)
    shape = tuple(count // known if size == -1 else size for size in sizes)
    if math.prod(shape) != count or min(shape, default=0) < 0 or sizes.count(-1) > 1:
        raise Misfit("its message reshapes a tensor to another size")
    if term.is_gathered and shape[:1] != term.shape[:1]:
        raise Misfit(MIXES_EDGES)
    return Term("view", (term,), shape, term.dtype, term.is_gathered)


def cat(parts: Sequence[Term]) -> Term:
    """Of matrices, side by side."""
    rows, dtype = parts[0].shape[0], parts[0].dtype
    if any(len(part.shape) != 2 or (part.shape[0], part.dtype) != (rows, dtype) for part in parts):
        raise Misfit("its message joins tensors that are not matrices of one height and dtype")
    shape = rows, sum(part.shape[1] for part in parts)
    return Term("cat", tuple(parts), shape, dtype, any(part.is_gathered for part in parts))


def linear(term: Term, weight: Term, bias: Term | None) -> Term:
    if weight.is_gathered or len(weight.shape) != 2 or (bias and bias.shape != weight.shape[:1]):
        raise Detour("its message has a linear map of an unusual shape")
    if term.is_gathered:
        if len(term.shape) != 2:
            raise Misfit("its message has a linear map of rows with several axes")
        kinds = {part.op for part in parts_of(term) if part.is_gathered}
        if kinds <= {"add", "sub"}:
            raise Detour("its message maps a sum or difference, which is exact only on each edge")
        if kinds.isdisjoint(ENDS):  # no part could move to the nodes
            raise Detour("its message runs a network on each edge")
    dtype = weight.dtype
    if torch.is_autocast_enabled("cpu") and dtype != torch.float64:
        dtype = torch.get_autocast_dtype("cpu")
    shape = *term.shape[:-1], weight.shape[0]
    return Term("linear", (term, weight, bias), shape, dtype, term.is_gathered)


def parts_of(term: Term) -> list[Term]:
    """The matrices that stand side by side in `term`."""
    is_joined = term.op == "cat" and term.is_gathered
    return [each for part in term.inputs for each in parts_of(part)] if is_joined else [term]


def as_weighted_row(message: Term) -> tuple[Term, Term | None] | None:
    """The sources' rows and the edges' weights, if the message is no more than their product."""
    if (rows := unviewed(message)).op == "source":
        return rows, None
    if rows.op == "mul" and all(isinstance(each, Term) for each in rows.inputs):
        one_each = (rows.shape[0], *[1] * (len(rows.shape) - 1))
        for source, weight in (rows.inputs, rows.inputs[::-1]):
            if unviewed(source).op == "source" and weight.shape == one_each:
                return unviewed(source), weight
    return None


def unviewed(term: Term) -> Term:
    return unviewed(term.inputs[0]) if term.op == "view" else term


def check_not_joined(term: Term) -> None:
    if term.op == "cat" and term.is_gathered:
        raise Detour("its message joins rows for something other than a linear map")


def _broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    pairs = [*zip_longest(first[::-1], second[::-1], fillvalue=1)][::-1]
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise Misfit("the shapes in its message do not broadcast")
    return tuple(b if a == 1 else a for a, b in pairs)


def _sample(value: Term | float) -> Any:
    """What promotes like `value`."""
    if not isinstance(value, Term):
        return value
    return torch.ones((1,) if value.shape else (), dtype=value.dtype, device="cpu")
