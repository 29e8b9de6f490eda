"""Find the equation that is nearest to what a layer computes."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from gnn_impls.graph import Normalize
from gnn_impls.suite.equivalence.errors import TOLERANCE, error
from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.calling import Probe, by_parameter
from gnn_impls.suite.own_layer.equations import ENDINGS, OTHER_ENDINGS, POWERS, Equation, evaluate
from gnn_impls.suite.own_layer.mistakes import Mistake
from gnn_impls.suite.own_layer.parameters import Binding, bindings
from gnn_impls.suite.own_layer.trials import Trial

_NORMALISATIONS: tuple[Normalize, ...] = (False, True, "row")
# The mistakes that show on the plainest graph, and those that need an unusual one.
_GLARING = {
    "gcn": [
        *(Mistake.UNCOUNTED_LOOPS, Mistake.LATE_LOOPS, Mistake.DOUBLE_LOOPS),
        *(each for each in POWERS if isinstance(each, Mistake)),
    ],
    "gat": [
        *(Mistake.SOFTMAX_OVER_TARGETS, Mistake.SOFTMAX_OVER_GRAPH, Mistake.SOFTMAX_OVER_HEADS),
        *(Mistake.NO_MASK, Mistake.LATE_MASK, Mistake.ZERO_MASK, Mistake.NO_LEAKY_RELU),
        *(Mistake.NEGATED_SCORES, Mistake.SUMMED_HEADS),
    ],
}
_HIDDEN = {"gcn": [Mistake.OUT_DEGREE, Mistake.UNWEIGHTED_DEGREE], "gat": [Mistake.FINITE_MASK]}
_NEAREST = 12


class Guess(NamedTuple):
    probe: Probe  # with zeros for any parameter that has no role
    binding: Binding
    equation: Equation

    def output(self, trial: Trial) -> Tensor:
        tensors = self.binding.tensors(self.probe.values * trial.gain)
        return evaluate(self.equation, self.binding, tensors, trial)

    def explains(self, trial: Trial, actual: Tensor) -> bool:
        return _agree(actual, self.equation.end(self.output(trial)), trial)

    def but(self, **changes: object) -> "Guess":
        return self._replace(equation=self.equation._replace(**changes))  # type: ignore[arg-type]

    def trials(self) -> list[Trial]:
        """The unusual ones that its form of graph can express."""
        probe, is_gcn = self.probe, self.binding.model == "gcn"
        is_list = probe.calling.form == "edge_index"
        # A tutorial's GAT holds a row for each pair of nodes, so a wide one gets a smaller hub.
        row = 1 if is_gcn or is_list else self.binding.heads * self.binding.channels
        hub = min(max(math.isqrt(2**20 // row), 40), 300)
        weights = is_gcn and not (is_list or probe.calling.boolean)
        return [*trials.unusual(probe.nodes, probe.width, hub, is_list, weights)]


class Fit(NamedTuple):
    guess: Guess
    exact: bool  # it gives the layer's output on the plainest graph
    rivals: tuple[Guess, ...] = ()  # if not, the right equations that come nearly as near


def fit(probe: Probe, model: str | None, fixed: bool) -> Fit | None:
    """None if the parameters fit no GCN or GAT. A `fixed` layer runs on one size of graph only."""
    trial = probe.plain()
    first = probe.run(trial)
    found = bindings(probe.layer, probe.width, first.output.shape[1], model)
    probes = {spare: _without(probe, spare) for spare in {each.spare for each in found}}
    results = {spare: each.run(trial) for spare, each in probes.items()}
    outputs = {spare: each.output for spare, each in results.items() if not each.raised}
    guesses = [
        Guess(probes[binding.spare], binding, equation)
        for binding in found
        if binding.spare in outputs
        for equation in _right_equations(binding.model, sorted(first.watcher.slopes) or [0.2, 0])
    ]
    if not guesses:
        return None
    endings = [each for each in ENDINGS if not each or each in first.watcher.called]

    def distance(guess: Guess) -> float:
        gap = guess.equation.end(guess.output(trial)) - outputs[guess.binding.spare]
        return float(gap.square().nan_to_num(0, 0).mean())

    def matching(candidates: Iterable[Guess]) -> list[Guess]:
        return [
            guess.but(ending=name)
            for guess, out in ((guess, guess.output(trial)) for guess in candidates)
            for name, end in (ENDINGS | OTHER_ENDINGS).items()
            if _agree(outputs[guess.binding.spare], end(out), trial)
        ]

    def with_fitted_slope(guess: Guess) -> Guess:
        """For a LeakyReLU that is written out, so that no call shows its slope."""
        best = minimize_scalar(lambda slope: distance(guess.but(slope=slope)), bounds=(0, 0.9))
        return guess.but(slope=round(float(best.x), 4))

    if not (matches := matching(guesses)):
        matches = matching(each for guess in guesses for each in _flawed(guess))
    if not matches:
        attends = bool({"softmax", "exp", "leaky_relu"} & {*first.watcher.called})
        alike = [each for each in guesses if (each.binding.model == "gat") == attends] or guesses
        ended = (each.but(ending=ending) for each in alike for ending in endings)
        nearest = sorted(ended, key=distance)[:_NEAREST]
        matches = matching(with_fitted_slope(g) for g in nearest if g.binding.model == "gat")
    if not matches:
        return Fit(nearest[0], False, tuple(nearest))
    return Fit(matches[0] if fixed else _narrowed(matches), exact=True)


def _right_equations(model: str, slopes: list[float]) -> Iterator[Equation]:
    for loops in ("", "fill"):
        if model == "gcn":
            yield from (Equation(loops, normalize) for normalize in _NORMALISATIONS)
        else:
            yield from (Equation(loops, slope=slope) for slope in slopes if slope != 1)


def _flawed(guess: Guess) -> Iterator[Guess]:
    """With one mistake, and the normalisation that was probably meant."""
    model, normalize = guess.binding.model, guess.equation.normalize
    if guess.binding.spare or (model == "gcn" and not normalize):
        return
    for mistake in _GLARING[model]:
        if mistake not in POWERS or (normalize == "row") == (mistake is Mistake.SOURCE_DEGREE):
            yield guess.but(mistakes=(mistake,))


def _narrowed(matches: list[Guess]) -> Guess:
    """Settle what the plainest graph leaves open. A trial that nothing explains settles nothing."""
    left = [each for match in matches for each in _variants(match)]
    for trial in matches[0].trials():
        if trial.kind != trials.HUB and not (result := left[0].probe.run(trial)).raised:
            left = [each for each in left if each.explains(trial, result.output)] or left
    return min(left, key=lambda each: (len(each.equation.mistakes), not each.equation.is_right()))


def _variants(guess: Guess) -> Iterator[Guess]:
    """The equations that agree with it on the plainest graph, with the simplest first."""
    equation, is_gcn = guess.equation, guess.binding.model == "gcn"
    either = (False, True) if is_gcn and equation.normalize else (False,)
    hidden = [(), *((each,) for each in _HIDDEN[guess.binding.model])]
    loops = ("fill", "add", "set")[: 2 + is_gcn] if equation.loops else ("",)
    for more, floors, ignores, kind, reverse in itertools.product(
        hidden, either, either, loops, (False, True)
    ):
        yield guess.but(
            mistakes=equation.mistakes + more,
            floors_degree=floors,
            ignores_weights=ignores,
            loops=kind,
            reverse=reverse,
        )


def _without(probe: Probe, names: tuple[str, ...]) -> Probe:
    values = probe.values.clone()
    for name in names:
        by_parameter(probe.layer, values)[name].zero_()
    return replace(probe, values=values)


def _agree(actual: Tensor, expected: Tensor, trial: Trial) -> bool:
    return error(actual, expected) <= trial.tolerance(TOLERANCE[torch.float32])
