"""What `check` found, and how it is told."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import nn

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.own_layer.comparison import Difference
from gnn_impls.suite.own_layer.parameters import Built, weights_of
from gnn_impls.suite.own_layer.reading import Reading
from gnn_impls.suite.report import words

M = TypeVar("M", bound=nn.Module)

_LISTED_LOOPS = {
    "add": "Where the graph lists a self-loop, that makes two, and ours keeps one.",
    "set": "A listed self-loop gets the weight 1, and in ours it keeps its own.",
}
_NORMALISATIONS = {
    True: "It normalises symmetrically, as D^-1/2 A D^-1/2.",
    "row": "It normalises by row, as D^-1 A, which is a mean.",
    False: "It does not normalise, so it expects weights that are normalised already.",
}


@dataclass(repr=False, eq=False)
class Verdict:
    """What `check` found. Print it to read it. It is true if the layer `passed`."""

    name: str
    layer: nn.Module | None  # unless `check` built it
    reading: Reading | None = None
    unreadable: str = ""  # why there is no `reading`
    is_guess: bool = False  # the reading is only the nearest
    is_always_wrong: bool = False
    mistakes: list[str] = field(default_factory=list)  # the worst first
    except_on: list[str] = field(default_factory=list)  # the kinds of graph on which it is wrong
    difference: Difference | None = None
    notes: list[str] = field(default_factory=list)
    error: float = 0.0  # the largest, where it agreed

    @property
    def passed(self) -> bool:
        return self.reading is not None and not (self.mistakes or self.except_on)

    @property
    def line(self) -> str | None:
        """The code that builds our layer with the same conventions."""
        return None if self.reading is None or self.is_guess else self.reading.line()

    def copy_weights(self, ours: M, layer: nn.Module | None = None) -> M:
        """Copy the layer's present weights into `ours`, which `line` built, and return that.

        If `check` was given a function, pass the `layer` that you built with it.
        """
        if self.reading is None or self.is_guess:
            raise ValueError("the layer's equation was not found, so its weights have no place")
        if (layer := self.layer if layer is None else layer) is None:
            raise ValueError("pass the layer that you built, as in copy_weights(ours, layer)")
        weights = map(layer.get_parameter, weights_of(self.reading.layer))
        self.reading.load(ours, torch.cat([each.detach().flatten() for each in weights]))
        return ours

    def summary(self) -> str:
        """The outcome and the mistakes, without the conventions."""
        return " ".join([self._headline(), *self.mistakes[1:]])

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        paragraphs = [self._headline(), _bullets(self.mistakes[1:]), str(self.difference or "")]
        if self.reading and self.is_guess and self.difference:
            paragraphs.append(
                f"It was called as {self.reading.calling}. Its equation was not found, so the "
                "expected row is that of the nearest right layer, which may not be what you meant."
            )
        elif self.reading and not self.is_guess:
            same = "the same numbers" if self.passed else "the right numbers"
            code = textwrap.indent(replacement(self.reading), "    ")
            paragraphs += [f"It was read so:\n{_bullets(self.notes)}"] * bool(self.notes)
            paragraphs.append(f"Our layer gives {same}:\n{code}")
        return "\n".join(map(_wrapped, "\n\n".join(filter(None, paragraphs)).split("\n")))

    def _headline(self) -> str:
        if (reading := self.reading) is None:
            return f"{self.name} could not be checked. {self.unreadable}"
        model, worst = MODELS[reading.binding.model].title, self.mistakes[:1]
        model = "GAT or GATv2" if self.is_guess and model == "GATv2" else model
        if self.is_always_wrong or (worst and not self.except_on):
            return " ".join([f"{self.name} is not a correct {model}.", *worst])
        duties = {
            "adds the self-loops": not reading.equation.loops,
            "normalises the graph": model == "GCN" and not reading.equation.normalize,
            "gives the graph as a mask of 0 and -inf": reading.calling.absent,
        }
        musts = " and ".join(duty for duty, holds in duties.items() if holds)
        correct = f"{self.name} is a correct {model}" + f" if its caller {musts}" * bool(musts)
        if self.except_on:
            return " ".join([f"{correct}, except on {', and on '.join(self.except_on)}.", *worst])
        return (
            f"{correct}. In {str(reading.dtype).removeprefix('torch.')}, its outputs and gradients "
            f"are within {words.error(self.error)} of the reference."
        )


def replacement(reading: Reading, verdict: str = "verdict") -> str:
    """The lines that stand in for a call of the layer."""
    calling, equation = reading.calling, reading.equation
    if calling.axes == "2, E":
        graph = "edge_index.flip(0)" if equation.reverse else "edge_index"
    else:
        adj = "adj[..., 0]" if calling.axes == "N, N, 1" else "adj"
        adj += " == 0" if calling.absent else ".bool()" * equation.ignores_weights
        method = "from_dense" if calling.form == "dense" else "from_sparse"
        graph = f"gnn_impls.Graph.{method}({adj}" + ', rows="target"' * equation.reverse + ")"
    copy = f"{verdict}.copy_weights(ours{', layer' * isinstance(reading.layer, Built)})"
    call = equation.ending.code(
        f"ours(x, graph{', edge_weight' * ('weight' in calling.arguments)})"
    )
    return f"ours = {reading.line()}\n{copy}\ngraph = {graph}\nout = {call}"


def conventions(readings: list[Reading]) -> list[str]:
    """What holds for all the readings that fit. Anything else would be a guess."""
    first, *others = ([*_conventions(each)] for each in readings)
    return [sentence for sentence in first if all(sentence in each for each in others)]


def _conventions(reading: Reading) -> Iterator[str]:
    binding, equation = reading.binding, reading.equation
    yield f"It is called as {reading.calling}."
    if reading.calling.axes == "2, E":
        yield f"edge_index[{equation.reverse:d}] holds the sources."
    else:
        yield f"adj[i, j] is the edge from {'j to i' if equation.reverse else 'i to j'}."
    yield "It adds self-loops." if equation.loops else "It adds no self-loops."
    if equation.loops in _LISTED_LOOPS:
        yield _LISTED_LOOPS[equation.loops]
    if binding.model != "gcn":
        joining = "" if binding.heads == 1 else ", joined" if binding.concat else ", averaged"
        heads = f"{words.counted(binding.heads, 'head')} of {binding.channels}{joining}"
        yield f"It has {heads}, and LeakyReLU's slope is {equation.slope:g}."
    elif not any("powers" in each.changes for each in equation.mistakes):
        yield _NORMALISATIONS[equation.normalize]
    if binding.shares_vector():
        yield "Its heads share one attention vector. Ours gives each head a copy to train."
    if equation.ignores_weights:
        yield "It ignores the weights in the matrix."
    if equation.floors_degree:
        yield "It counts a degree below 1 as 1. Ours does not, which shows with weights below 1."
    if "lin.bias" in binding.places:
        yield "Its linear map has a bias, which each message carries. copy_weights adds it to ours."
    if "res.weight" in binding.places:
        yield "It has a skip connection through a linear map."
    if binding.adds_input:
        yield "It adds its input to its output. Ours does that by a linear map, which it trains."
    if binding.spare and not reading.zeroed:
        yield f"These parameters have no effect on its output: {', '.join(binding.spare)}."
    if equation.ending.name:
        yield f"It ends in {equation.ending.name}."


def _bullets(sentences: list[str]) -> str:
    return "\n".join(f"- {each}" for each in dict.fromkeys(sentences))


def _wrapped(line: str) -> str:
    if line.startswith(" "):  # code, or a row of numbers
        return line
    return textwrap.fill(line, 100, subsequent_indent="  " * line.startswith("-"))
