"""Find the equation that is nearest to what a layer computes."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from scipy.optimize import minimize_scalar

from gnn_impls.suite.own_layer import mistakes, trials
from gnn_impls.suite.own_layer.calling import WITH_WEIGHTS, Probe
from gnn_impls.suite.own_layer.equations import STEPS, Equation, Mistake
from gnn_impls.suite.own_layer.parameters import Binding, bindings
from gnn_impls.suite.own_layer.reading import Reading, agree
from gnn_impls.suite.own_layer.watching import Activation

_NEAREST = 12


class Fit(NamedTuple):
    readings: list[Reading]  # the best first, and then those that do as well or nearly so
    exact: bool  # they give the layer's output on the plainest graph


def fit(probe: Probe, model: str | None, fixed: bool) -> Fit | None:
    """None if the parameters fit no model. A `fixed` layer runs on one size of graph only."""
    trial = probe.plain()
    first = probe.run(trial)
    seen, widths = first.watcher, (probe.width, first.output.shape[1])
    attends = bool({"softmax", "exp", "leaky_relu"} & {*seen.called})
    found = bindings(probe.layer, *widths, [model] if model else [*STEPS])
    if not (model or attends or any(each.model == "gcn" for each in found)):
        found += bindings(probe.layer, *widths, ["gcn"])  # a GCN's extras may look like a GAT's
    zeroed = {each.spare: replace(probe, values=each.without_spare(probe.values)) for each in found}
    outputs = {spare: each.run(trial).output for spare, each in zeroed.items()}
    right = []
    for binding in (each for each in found if outputs[each.spare].shape == first.output.shape):
        # A GCN's unused parameter may be the attention that its author forgot to apply.
        is_idle = binding.model != "gcn" and agree(outputs[binding.spare], first.output, trial)
        own = vars(probe if is_idle else zeroed[binding.spare])
        equations = _right_equations(probe, binding, sorted(seen.slopes) or [0.2, 0])
        right += [Reading(**own, binding=binding, equation=each) for each in equations]
    # ReLU and ELU may be written out.
    last = seen.activation if _may_end(seen.activation, widths[1]) else Activation()
    endings = [Activation(), last, Activation("relu"), Activation("elu")]

    def matching(candidates: Iterable[Reading]) -> list[Reading]:
        return [
            each.but(ending=ending)
            for each, out in ((each, each.output(trial)) for each in candidates)
            for ending in endings
            if agree(outputs[each.binding.spare], ending(out), trial)
        ]

    def distance(each: Reading) -> float:
        gap = each.equation.ending(each.output(trial)) - outputs[each.binding.spare]
        return float(gap.square().nan_to_num(0, 0).mean())

    def with_fitted_slope(each: Reading) -> Reading:
        """For a LeakyReLU that is written out, so that no call shows its slope."""
        best = minimize_scalar(lambda slope: distance(each.but(slope=slope)), bounds=(0, 0.9))
        return each.but(slope=round(float(best.x), 4))

    whole = [each for each in right if not each.zeroed]
    flawed = (each.but(mistakes=(m,)) for each in whole for m in _possible(mistakes.GLARING, each))
    matches = matching(whole) or matching(flawed) or matching(e for e in right if e.zeroed)
    if not matches:
        alike = [each for each in right if (each.binding.model != "gcn") == attends] or right
        ended = (each.but(ending=ending) for each in alike for ending in endings[:2])
        nearest = sorted(ended, key=distance)[:_NEAREST]
        matches = matching(with_fitted_slope(e) for e in nearest if e.binding.model != "gcn")
    if not matches:
        return Fit(nearest, exact=False) if nearest else None
    readings = _narrowed(matches, fixed)
    return Fit(_with_edge_weights(readings[0]) or readings, exact=True)


def _may_end(activation: Activation, width: int) -> bool:
    """One that flattens its input, as a softmax over one channel does, would hide every mistake."""
    if any(torch.is_tensor(each) and each.numel() not in (1, width) for each in activation.args):
        return False  # a PReLU of another width
    trial = trials.plain(3, width)
    return not agree(activation(trial.x), activation(-trial.x), trial)


def _with_edge_weights(reading: Reading) -> list[Reading]:
    """A plain sum over an edge list is no mistake if its caller can pass normalised weights."""
    is_sum = reading.equation.mistakes == (mistakes.UNNORMALISED,) and not reading.equation.loops
    if not is_sum or reading.calling.form != "edge_index":
        return []
    other = replace(reading, calling=WITH_WEIGHTS).but(normalize=False, mistakes=())
    trial = trials.weighted(other.plain())
    return [other] if other.explains(trial, other.run(trial).output) else []


def _right_equations(probe: Probe, binding: Binding, slopes: list[float]) -> Iterator[Equation]:
    for loops in ("", "fill"):
        if binding.model != "gcn":
            yield from (Equation(loops, slope=slope) for slope in slopes if slope != 1)
        elif not probe.calling.absent:  # a softmax of the matrix is no way to normalise it
            yield from (Equation(loops, True), Equation(loops, "row"))
    if binding.model == "gcn" and probe.calling.has_weights:
        yield Equation()  # its caller can normalise


def _possible(table: Iterable[Mistake], reading: Reading) -> list[Mistake]:
    return [each for each in table if each.changes.keys() <= STEPS[reading.binding.model].keys()]


def _narrowed(matches: list[Reading], fixed: bool) -> list[Reading]:
    """Settle what the plainest graph leaves open. A trial that nothing explains settles nothing."""
    left = [each for match in matches for each in _variants(match)]
    for trial in () if fixed else matches[0].trials():
        if trial.kind != trials.HUB and not (result := left[0].run(trial)).raised:
            left = [each for each in left if each.explains(trial, result.output)] or left
    fewest = min(len(each.equation.mistakes) for each in left)
    return [each for each in left if len(each.equation.mistakes) == fewest]


def _variants(reading: Reading) -> Iterator[Reading]:
    """The equations that agree with it on the plainest graph, with the simplest first."""
    equation, is_gcn = reading.equation, reading.binding.model == "gcn"
    either = (False, True) if equation.normalize and not equation.mistakes else (False,)
    hidden = [(), *((each,) for each in _possible(mistakes.HIDDEN, reading))]
    choices = {
        "mistakes": [equation.mistakes + more for more in hidden],
        "floors_degree": either,
        "ignores_weights": either,
        "loops": ("fill", "add", "set")[: 2 + is_gcn] if equation.loops else ("",),
        "reverse": (False, True),
    }
    for chosen in itertools.product(*choices.values()):
        yield reading.but(**dict(zip(choices, chosen, strict=True)))
