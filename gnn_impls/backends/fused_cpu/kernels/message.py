"""Any elementwise message. Both loops are the same for all, and the expression fills them in.

Nothing is stored per edge: the backward computes each message again, with the same bits, and then
walks its steps in reverse. LLVM drops whatever no wanted gradient needs.
"""

import math
from dataclasses import replace
from typing import Any

from gnn_impls.aggregations.message import Expression
from gnn_impls.aggregations.operations import OPERATIONS
from gnn_impls.backends.fused_cpu.jit import functions
from gnn_impls.backends.fused_cpu.jit.functions import lane_sum, maximum, minimum
from gnn_impls.backends.fused_cpu.jit.rows import tiles
from gnn_impls.backends.fused_cpu.jit.values import cast, where
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.schedule import span_of

_START = {"max": -math.inf, "min": math.inf}

# fmt: off


def reduce(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    expression: Expression, operands: Any, constants: Any, misses_cache: int,
    reducer: str, degrees: Any, out: Any, ties: Any, zero_ties: bool, slopes: Any,
) -> None:
    """`ties`, how many messages reach each max or min, may be None.

    `slopes` has rows for the sum of the messages' derivatives by each operand, or None.
    """
    constants = [cast(each, out.kind) for each in constants]
    sloped = _wanted(expression, slopes, "target")
    for row in range(begin, end):
        node, first, last, id_base = span_of(spans, row)
        for tile in tiles(out, 2 if ties or len(expression.steps) > 4 else 1):
            total, count = out.full(_START.get(reducer, 0), tile), out.full(0, tile)
            sums = [count for _ in sloped]
            for e in range(first, last):
                if misses_cache:
                    _prefetch(expression, operands, "source", neighbours[e + LOOKAHEAD], tile)
                rows = _rows(neighbours[e], node, edge_ids and id_base + edge_ids[e])
                values = _values(expression, operands, constants, rows, out, tile)
                message, found = values[-1], _backwards(expression, values, out.full(1, tile))
                sums = [each + found[k] for k, each in zip(sloped, sums, strict=True)]
                if reducer not in _START:
                    total += message
                else:
                    top = maximum(total, message) if reducer == "max" else minimum(total, message)
                    if ties:
                        count = where(top == total, count, 0) + _ones_where(top == message, top)
                    total = top
            if first == last:
                total = out.full(0, tile)
            elif reducer == "mean":
                total /= degrees[node]
            out[row, tile] = total
            for k, each in zip(sloped, sums, strict=True):
                slopes[k][row, tile] = each
            if ties:
                ties[row, tile] = count + _ones_where(total == 0, total) if zero_ties else count


def gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    expression: Expression, operands: Any, constants: Any, misses_cache: int,
    by_source: bool, grad: Any, tops: Any, results: Any,
) -> None:
    """`results` has the rows of each operand's gradient, or None. A parameter's are by chunk.

    `grad` is that of each message. With `tops`, it is that of each message that equals its top.
    """
    constants = [cast(each, grad.kind) for each in constants]
    summed = _wanted(expression, results, "source", "target", "parameter")
    for row in range(begin, end):
        node, first, last, id_base = span_of(spans, row)
        for tile in tiles(grad, 1 if len(expression.steps) <= 4 and len(summed) < 2 else 2):
            totals = [grad.full(0, tile) for _ in summed]
            for e in range(first, last):
                if misses_cache:
                    ahead, far = neighbours[e + LOOKAHEAD], "target" if by_source else "source"
                    _prefetch(expression, operands, far, ahead, tile)
                    if by_source:
                        [each.prefetch(ahead, tile) for each in (grad, tops) if each]
                j, i = (node, neighbours[e]) if by_source else (neighbours[e], node)
                edge = edge_ids and id_base + edge_ids[e]
                values = _values(expression, operands, constants, _rows(j, i, edge), grad, tile)
                given = grad[i, tile]
                if tops:
                    given *= _ones_where(values[-1] == tops[i, tile], given)
                found = _backwards(expression, values, given)
                totals = [total + found[k] for k, total in zip(summed, totals, strict=True)]
                for k in _wanted(expression, results, "edge"):
                    results[k][edge, tile] = found[k]
                for k in _wanted(expression, results, "weight"):
                    results[k][edge, 0] += lane_sum(found[k])
            for k, total in zip(summed, totals, strict=True):
                if expression.roles[k] == "parameter":
                    results[k][chunk, tile] += total
                else:
                    results[k][row, tile] = total


def _rows(source: Any, target: Any, edge: Any) -> dict[str, Any]:
    """Which row an operand of each role gives to this edge."""
    return {"source": source, "target": target, "edge": edge, "weight": edge, "parameter": 0}


def _wanted(expression: Expression, results: Any, *roles: str) -> list[int]:
    return [k for k, role in enumerate(expression.roles) if results[k] and role in roles]


def _prefetch(expression: Expression, operands: Any, role: str, node: Any, tile: Any) -> None:
    for k in _wanted(expression, operands, role):
        operands[k].prefetch(node, tile)


def _ones_where(test: Any, like: Any) -> Any:
    return where(test, functions.full(like, 1), 0)


def _values(
    expression: Expression, operands: Any, constants: Any, rows: Any, like: Any, tile: Any
) -> list[Any]:
    """Of each step, for one edge. An operand that no gradient reads may be None."""
    values: list[Any] = []
    for name, *inputs in expression.steps:
        if name == "constant":
            value = constants[inputs[0]]
        elif name == "operand":
            operand, role = operands[inputs[0]], expression.roles[inputs[0]]
            value = operand[rows[role], 0 if role == "weight" else tile] if operand else 0
        else:
            value = OPERATIONS[name].on_vectors(functions, *[values[step] for step in inputs])
        # A product is rounded before it is added, as in torch, so the same messages tie.
        values.append(replace(like.full(value, tile), factors=()))
    return values


def _backwards(expression: Expression, values: Any, grad: Any) -> list[Any]:
    """The gradient of each operand, for one edge."""
    grads, found = {len(values) - 1: grad}, [0] * len(expression.roles)
    for place, (name, *inputs) in reversed([*enumerate(expression.steps)]):
        if place not in grads or name == "constant":
            continue
        if name == "operand":
            found[inputs[0]] = grads[place]
        elif rule := OPERATIONS[name].gradients:
            parts = rule(functions, grads[place], values[place], *[values[step] for step in inputs])
            for step, part in zip(inputs, parts, strict=False):
                grads[step] = grads[step] + part if step in grads else part
    return found
