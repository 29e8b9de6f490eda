"""What `check` found, and how it is told."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.calling import flattened
from gnn_impls.suite.own_layer.equations import ENDINGS
from gnn_impls.suite.own_layer.reading import Reading
from gnn_impls.suite.report import words

M = TypeVar("M", bound=nn.Module)

_SHOWN_EDGES, _SHOWN_VALUES = 12, 6
_LOOPS = {
    "": "It adds no self-loops, so the graph must list any that you want.",
    "fill": "It adds self-loops.",
    "add": "It adds self-loops. Where the graph lists one, that makes two, and ours keeps one.",
    "set": "It adds self-loops. A listed one gets the weight 1, and in ours it keeps its own.",
}
_NORMALISATIONS = {
    True: "It normalises symmetrically, as D^-1/2 A D^-1/2.",
    "row": "It normalises by row, as D^-1 A, which is a mean.",
    False: "It does not normalise, so it expects a matrix that is normalised already.",
}


class Difference(NamedTuple):
    """The smallest graph on which a layer was found to differ from the reference."""

    x: Tensor
    edge_index: Tensor  # sources, and then targets
    edge_weight: Tensor | None
    tensor: str  # the one that differs
    actual: Tensor | None
    expected: Tensor
    raised: str  # if there is no `actual`

    def __str__(self) -> str:
        weights = self.edge_weight
        edges = [
            f"{source}→{target}" + ("" if weights is None else f" (weight {weights[number]:g})")
            for (source, target), number in sorted(zip(self.edge_index.T.tolist(), count()))
        ]
        listed = ", ".join(edges[:_SHOWN_EDGES]) + " and more" * (len(edges) > _SHOWN_EDGES)
        sizes = f"{words.counted(len(self.x), 'node')} and {words.counted(len(edges), 'edge')}"
        graph = f"The smallest graph that shows it has {sizes}{': ' * bool(edges)}{listed}."
        if self.actual is None:
            return f"{graph} There it raises {self.raised}"
        if self.actual.shape != self.expected.shape:
            return f"{graph} There its output has the shape {list(self.actual.shape)}."
        actual, expected = (torch.atleast_2d(t).flatten(1) for t in (self.actual, self.expected))
        gaps = (actual - expected).abs().nan_to_num(torch.inf)
        row, column = divmod(int(gaps.argmax()), gaps.shape[1])
        first = column - column % _SHOWN_VALUES
        where = f"node {row}" if self.tensor in ("output", "gradient of x") else f"row {row}"
        lines = [f"{graph} On random inputs, the {self.tensor} at {where} has:"]
        for name, tensor in (("yours", actual), ("expected", expected)):
            values = tensor[row, first : first + _SHOWN_VALUES].tolist()
            lines.append(f"  {name:<8}{''.join(f'{value:>13.6g}' for value in values)}")
        return "\n".join(lines)


@dataclass(repr=False, eq=False)
class Verdict:
    """Print it. It is true if the layer `passed`."""

    layer: nn.Module
    reading: Reading | None = None
    unreadable: str = ""  # why there is no `reading`
    is_guess: bool = False  # the reading is only the nearest
    mistakes: list[str] = field(default_factory=list)
    except_on: list[str] = field(default_factory=list)  # the kinds of graph on which it is wrong
    difference: Difference | None = None
    notes: list[str] = field(default_factory=list)
    error: float = 0.0  # the largest, where it agreed
    dtype: torch.dtype = torch.float64

    @property
    def passed(self) -> bool:
        return self.reading is not None and not (self.mistakes or self.except_on)

    @property
    def line(self) -> str | None:
        """The code that builds our layer with the same conventions."""
        return None if self.reading is None or self.is_guess else self.reading.line()

    def copy_weights(self, ours: M) -> M:
        """Copy the layer's present weights into `ours`, which `line` built, and return that."""
        if self.reading is None or self.is_guess:
            raise ValueError("the layer's equation was not found, so its weights have no place")
        self.reading.load(ours, flattened(self.layer))
        return ours

    def summary(self) -> str:
        """The outcome and the mistakes, without the conventions."""
        if self.reading is None:
            return f"{type(self.layer).__name__} could not be checked. {self.unreadable}"
        return " ".join([self._headline(self.reading), *self.mistakes])

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(map(_wrapped, "\n\n".join(self._paragraphs()).split("\n")))

    def _paragraphs(self) -> Iterator[str]:
        if (reading := self.reading) is None:
            yield self.summary()
            return
        yield self._headline(reading)
        if self.mistakes:
            yield _bullets(self.mistakes)
        if self.difference:
            yield str(self.difference)
        if self.is_guess and not self.difference:
            return
        heading = (
            "It was compared with the nearest right layer" if self.is_guess else "It was read so"
        )
        yield f"{heading}:\n{_bullets([*_conventions(reading), *self.notes])}"
        if not self.is_guess:
            same = "the same numbers" if self.passed else "the right numbers"
            yield f"Our layer gives {same}:\n{textwrap.indent(replacement(reading), '    ')}"

    def _headline(self, reading: Reading) -> str:
        name = type(self.layer).__name__
        model = reading.binding.model.upper() + " without normalisation" * _is_plain_sum(reading)
        if self.passed:
            dtype = str(self.dtype).removeprefix("torch.")
            return (
                f"{name} is a correct {model}. In {dtype}, its outputs and gradients are within "
                f"{words.error(self.error)} of the reference."
            )
        if self.except_on and trials.PLAIN not in self.except_on:
            return f"{name} is a correct {model}, except on {', and on '.join(self.except_on)}."
        return f"{name} is not a correct {model}."


def replacement(reading: Reading, verdict: str = "verdict") -> str:
    """The lines that stand in for `out = layer(x, graph)`."""
    calling, equation = reading.calling, reading.equation
    if calling.form == "edge_index":
        graph = "edge_index.flip(0)" if equation.reverse else "edge_index"
    else:
        adj = "adj[..., 0]" if calling.axes == "N, N, 1" else "adj"
        adj += ".bool()" * equation.ignores_weights
        method = "from_dense" if calling.form == "dense" else "from_sparse"
        graph = f"gnn_impls.Graph.{method}({adj}" + ', rows="target"' * equation.reverse + ")"
    call = "ours(x, graph)"
    if equation.ending:
        axis = ", -1" * equation.ending.endswith("softmax")
        call = f"torch.nn.functional.{equation.ending}({call}{axis})"
    return f"ours = {reading.line()}\n{verdict}.copy_weights(ours)\ngraph = {graph}\nout = {call}"


def _is_plain_sum(reading: Reading) -> bool:
    """It does not normalise, and cannot be given a graph that is normalised already."""
    calling, equation = reading.calling, reading.equation
    is_unweighted = calling.form == "edge_index" or calling.boolean
    is_sum = reading.binding.model == "gcn" and not equation.normalize
    return is_sum and (is_unweighted or bool(equation.loops))


def _conventions(reading: Reading) -> Iterator[str]:
    binding, equation, is_list = (
        reading.binding,
        reading.equation,
        reading.calling.form == "edge_index",
    )
    if is_list:
        direction = f"edge_index[{equation.reverse:d}] holds the sources"
    else:
        direction = f"adj[i, j] is the edge from {'j to i' if equation.reverse else 'i to j'}"
    yield f"It takes {reading.calling}, in which {direction}."
    yield _LOOPS[equation.loops]
    if binding.model == "gat":
        joining = "" if binding.heads == 1 else ", joined" if binding.concat else ", averaged"
        heads = f"{words.counted(binding.heads, 'head')} of {binding.channels}{joining}"
        yield f"It has {heads}, and LeakyReLU's slope is {equation.slope:g}."
    elif _is_plain_sum(reading):
        yield "It is a plain sum over the neighbours. The paper's GCN normalises that."
    else:
        yield _NORMALISATIONS[equation.normalize]
    if binding.shares_vector():
        yield "Its heads share one attention vector. Ours gives each head a copy to train."
    if equation.ignores_weights:
        yield "It ignores the weights in the matrix."
    if equation.floors_degree:
        yield "It counts a degree below 1 as 1. Ours does not, which shows with weights below 1."
    if "lin.bias" in binding.places:
        yield (
            "Its linear map has a bias, which the paper's has not, so each message carries it. "
            "copy_weights gives ours that bias too."
        )
    if equation.ending and equation.ending in ENDINGS:
        yield f"It ends in {equation.ending.upper().replace('RE', 'Re')}."


def _bullets(sentences: list[str]) -> str:
    return "\n".join(f"- {each}" for each in sentences)


def _wrapped(line: str) -> str:
    if line.startswith(" "):  # code, or a row of numbers
        return line
    return textwrap.fill(line, 100, subsequent_indent="  " * line.startswith("-"))
