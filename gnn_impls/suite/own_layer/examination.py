"""Hold a layer against the reference on every trial, and name what is wrong with it."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import nn

from gnn_impls.layers.attention import Attending
from gnn_impls.suite.equivalence.errors import TOLERANCE, Check, Tensors, error, worst
from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.calling import Probe, Result, Search
from gnn_impls.suite.own_layer.equations import ENDINGS
from gnn_impls.suite.own_layer.fitting import Fit
from gnn_impls.suite.own_layer.mistakes import Mistake
from gnn_impls.suite.own_layer.reading import Reading
from gnn_impls.suite.own_layer.trials import Trial
from gnn_impls.suite.own_layer.verdict import Difference, Verdict
from gnn_impls.suite.own_layer.watching import Watcher

# A layer that runs in float64 may still count its degrees in float32, or add an epsilon to them.
_TOLERANCE = {torch.float64: 1e-5, torch.float32: TOLERANCE[torch.float32]}
_SHRINKING_RUNS = 300
_EARLIER_CALLS = 4


class _Outcome(NamedTuple):
    trial: Trial
    result: Result
    expected: Tensors
    worst: Check
    agrees: bool

    def way(self) -> tuple[bool, str, str]:
        """How it differs."""
        return self.agrees, self.worst.tensor, self.result.raised[:24]


class Examination:
    """Fills in a verdict."""

    def __init__(self, verdict: Verdict, found: Fit) -> None:
        self.verdict, (self.guess, self.exact, self.rivals) = verdict, found
        self.probe, binding, equation = self.guess
        self.reading = Reading(
            self.probe.layer, self.probe.calling, self.probe.width, binding, equation
        )
        self.is_gat, self.failed = binding.model == "gat", verdict.except_on
        self.hardest = self.probe.plain()  # the last trial that it got right

    def run(self, found: Search) -> None:
        verdict, plain = self.verdict, self.probe.plain()
        verdict.dtype, verdict.is_guess = self.probe.dtype, not self.exact
        self._name_flaws(found)
        first = self._compare(plain)
        if first.result.watcher.drops:
            self._name(Mistake.DROPOUT_IN_EVALUATION)
        if not first.result.raised and self._is_random(training=False):
            self._name(Mistake.RANDOM)
        elif self._record(first) and not found.fixed:
            self._unusual_graphs()
            self._second_calls()
            self._training()
            self._other_callings(found)
        elif self.exact and not found.fixed:  # what else is wrong shows only as NaN
            for trial in self.guess.trials():
                self._name(self._symptom(trial, self.probe.run(trial)))
        verdict.reading = self.reading

    def _name(self, mistake: Mistake | str | None) -> None:
        text = mistake.value if isinstance(mistake, Mistake) else mistake
        if text and text not in self.verdict.mistakes:
            self.verdict.mistakes.append(text)

    def _name_flaws(self, found: Search) -> None:
        probe, binding, equation = self.guess
        if found.fixed:
            is_width = probe.nodes in (probe.width, binding.channels)
            only = f"It runs only on graphs of {probe.nodes} nodes. Take sizes from its inputs."
            self._name(Mistake.SIZED_BY_FEATURES if is_width else only)
        for mistake in equation.mistakes:
            self._name(mistake)
        if equation.ending not in ENDINGS:
            self._name(f"It ends in {equation.ending}. Apply that outside the layer.")
        if binding.spare:
            names, plain = ", ".join(binding.spare), probe.plain()
            whole = replace(probe, values=found.probes[0].values).run(plain).output
            is_idle = whole.equal(probe.run(plain).output)
            effect = "They have no effect" if is_idle else "They were set to zero for this check"
            model = binding.model.upper()
            self._name(f"It has parameters that a {model} has not: {names}. {effect}.")

    def _compare(
        self, trial: Trial, probe: Probe | None = None, module: nn.Module | None = None
    ) -> _Outcome:
        probe = probe or self.probe
        values = probe.values * trial.gain
        expected, upstream = self.reading.expected(values, trial.x, trial.edges, trial.weight, True)
        result = probe.run(trial, upstream, module=module)
        if result.raised:
            return _Outcome(trial, result, expected, Check("output", torch.inf), False)
        tolerance = trial.tolerance(_TOLERANCE[probe.dtype])
        if trial.kind == trials.LARGE:  # its gradients are mostly rounding, and need only be finite
            finite = [name for name, each in result.tensors.items() if each.isfinite().all()]
            expected = {n: e for n, e in expected.items() if n == "output" or n not in finite}
        check = Check("output", error(result.output, expected["output"]))
        check = check if check.error > tolerance else worst(result.tensors, expected)
        return _Outcome(trial, result, expected, check, check.error <= tolerance)

    def _record(self, outcome: _Outcome) -> bool:
        trial, result, verdict = outcome.trial, outcome.result, self.verdict
        if outcome.agrees:
            if trial.kind != trials.LARGE:
                verdict.error, self.hardest = max(verdict.error, outcome.worst.error), trial
            return True
        self.failed.append(trial.kind)
        symptom = self._symptom(trial, result)
        self._name(symptom)
        is_named = bool(self.guess.equation.mistakes) and outcome.worst.tensor == "output"
        is_named = is_named and not result.raised and self.guess.explains(trial, result.output)
        if not (symptom or is_named or verdict.difference):
            verdict.difference = self._smallest(outcome)
        return False

    def _symptom(self, trial: Trial, result: Result) -> Mistake | None:
        """A mistake that shows in where the first NaN or infinity arose."""
        has_own_softmax = self.is_gat and trial.kind == trials.LARGE
        has_own_softmax = has_own_softmax and "exp" in result.watcher.called
        if not result.raised and all(each.isfinite().all() for each in result.tensors.values()):
            is_unstable = has_own_softmax and not self.guess.explains(trial, result.output)
            return Mistake.UNSTABLE_SOFTMAX if is_unstable else None
        culprit = self.probe.run(trial, watcher=Watcher(traces=True)).watcher.culprit
        if culprit is None:
            return None
        function, value = culprit[0], culprit[1].squeeze()
        if function == "exp":
            return Mistake.OVERFLOW
        if has_own_softmax:
            return Mistake.UNSTABLE_SOFTMAX
        if trial.traits() & {trials.ISOLATED, trials.ONE_WAY}:
            if result.raised and not result.raised.startswith("AssertionError"):
                return None
            return Mistake.EMPTY_SOFTMAX if self.is_gat else Mistake.ZERO_DEGREE
        diagonal = torch.eye(len(trial.x), dtype=torch.bool, device=value.device)
        if value.shape[-2:] == diagonal.shape and (value.isfinite() == diagonal).all():
            return Mistake.DEGREE_MATRIX
        return None

    def _smallest(self, outcome: _Outcome) -> Difference:
        """Take nodes and edges away for as long as it differs in the same way."""
        traits = outcome.trial.traits()
        if trials.DIRECTED in traits and trials.ISOLATED not in self.failed:
            traits.add(trials.ONE_WAY)
        runs, candidates = 0, trials.smaller(outcome.trial, traits)
        while (trial := next(candidates, None)) and (runs := runs + 1) < _SHRINKING_RUNS:
            less = self._compare(trial)
            if less.way() == outcome.way() and not any(
                less.result.tensors and each.explains(trial, less.result.output)
                for each in self.rivals
            ):
                outcome, candidates = less, trials.smaller(trial, traits)
        trial, result, name = outcome.trial, outcome.result, outcome.worst.tensor
        index = trial.edges.flip(0) if self.guess.equation.reverse else trial.edges
        tensors = result.tensors.get(name), outcome.expected[name]
        return Difference(trial.x, index, trial.weight, name, *tensors, result.raised)

    def _unusual_graphs(self) -> None:
        excused = {trials.LIGHT} if self.guess.equation.floors_degree else set()
        for trial in self.guess.trials():
            if {trial.kind, *trials.BUILDS_ON.get(trial.kind, ())} & {*self.failed, *excused}:
                continue
            outcome = self._compare(trial)
            if trial.kind == trials.EMPTY and outcome.result.raised:
                self.verdict.notes.append("It raises an error on a graph without edges.")
            else:
                self._record(outcome)
        is_matrix = self.probe.calling.form != "edge_index"
        if self.is_gat and is_matrix:
            weighted = trials.weighted(self.probe.plain(), 1.0)
            if not self._compare(weighted).agrees:
                self.verdict.notes.append("Its matrix must hold only zeros and ones.")

    def _second_calls(self) -> None:
        """One copy meets the same graph a few times, and then another graph and other weights."""
        probe, plain = self.probe, self.probe.plain()
        module = probe.new_copy()
        inference, *_ = [probe.run(plain, module=module) for _ in range(_EARLIER_CALLS)]
        if inference.raised or not self.guess.explains(plain, inference.output):
            self._name("It gives other numbers when gradients are off.")
        if inference.changed_inputs:
            if probe.changes_for_good(plain):
                self._name(Mistake.CHANGES_INPUTS)
            else:
                self.verdict.notes.append("It changes its inputs in place.")
        other = plain._replace(x=plain.x.flip(1) / 2, edges=(plain.edges + 3) % probe.nodes)
        for each in module.parameters():
            each.detach().neg_()
        turned = replace(probe, values=-probe.values)
        if not self._compare(other, turned, module).agrees:
            fresh = self._compare(other, turned)
            self._name(Mistake.REMEMBERS if fresh.agrees else None)
            self._record(fresh._replace(trial=other._replace(kind=trials.MIXED)))

    def _in_mode(self, training: bool) -> nn.Module:
        module = self.probe.new_copy().train(training)
        for each in module.modules():
            if isinstance(each, Attending) and each.dropout:  # our kernels draw their own masks
                self.reading, each.dropout = replace(self.reading, dropout=each.dropout), 0.0
        return module

    def _is_random(self, training: bool) -> bool:
        plain = self.probe.plain()
        runs = [self.probe.run(plain, module=self._in_mode(training)) for _ in range(2)]
        outputs = [each.output.nan_to_num() for each in runs if not each.raised]
        return len(outputs) == 2 and error(*outputs) > _TOLERANCE[self.probe.dtype]

    def _training(self) -> None:
        if self._is_random(training=True):
            return self._name(Mistake.RANDOM_IN_TRAINING)
        plain, notes = self.probe.plain(), self.verdict.notes
        outcome = self._compare(plain, module=self._in_mode(True))
        if not (outcome.agrees and self._compare(self.hardest, module=self._in_mode(True)).agrees):
            return self._name("It gives other numbers in training mode, even without dropout.")
        for drop in sorted(outcome.result.watcher.drops):
            is_by_edge = self.is_gat and drop.shape.count(self.probe.nodes) != 1
            if is_by_edge:
                # With all attention dropped, nothing of the features may be left.
                wiped = self.probe.run(plain, watcher=Watcher(drop), module=self._in_mode(True))
                if wiped.raised or error(wiped.output, wiped.output.roll(1, 0)) > 1e-4:
                    self._name(Mistake.EARLY_DROPOUT)
            if is_by_edge and not drop.signed:
                self.reading = replace(self.reading, dropout=drop.rate)
            elif (note := "In training it has dropout that ours has not.") not in notes:
                notes.append(note)

    def _other_callings(self, found: Search) -> None:
        """A layer may also run on what it was not written for, so that is only a warning."""
        for other in found.probes:
            other = replace(other, values=self.probe.values)
            if other.calling.form != self.probe.calling.form or other.calling == self.probe.calling:
                continue
            kinds = {trials.DIRECTED} - {*self.failed}
            tried = [other.plain(), *(each for each in self.guess.trials() if each.kind in kinds)]
            outcomes = [self._compare(trial, other) for trial in tried]
            if any(not (each.agrees or each.result.raised) for each in outcomes):
                text = f"It also runs on {other.calling}, but gives wrong numbers there."
                # A GCN's matrix product takes a batch by accident. A GAT's scores hardly do.
                if self.is_gat and other.calling.axes == "B, N, N":
                    self._name(text)
                else:
                    self.verdict.notes.append(text)
