"""Hold a layer against the reference on every trial, and say what is wrong with it."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import nn

from gnn_impls.layers import GATConv, GATv2Conv
from gnn_impls.suite.equivalence.errors import error
from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.calling import Probe
from gnn_impls.suite.own_layer.comparison import LAYER_TOLERANCE, Comparison, compare, smallest
from gnn_impls.suite.own_layer.equations import Mistake
from gnn_impls.suite.own_layer.fitting import Fit
from gnn_impls.suite.own_layer.parameters import fill
from gnn_impls.suite.own_layer.reading import Reading
from gnn_impls.suite.own_layer.trials import Trial
from gnn_impls.suite.own_layer.verdict import Verdict, conventions
from gnn_impls.suite.own_layer.watching import Watcher


def examine(verdict: Verdict, fit: Fit, probes: list[Probe], fixed: bool) -> None:
    """Fill in the verdict. A wrong equation is told first, then what else shows on every graph."""
    verdict.reading = reading = fit.readings[0]
    verdict.is_guess = not fit.exact
    if fit.exact:
        verdict.notes = conventions(fit.readings)
    everywhere = [*_in_structure(reading, fixed), *_in_evaluation(reading)]
    if not _is_random(reading, training=False):
        hardest = _on_graphs(verdict, reading, fit, fixed)
        if trials.PLAIN not in verdict.except_on and not fixed:
            everywhere += _in_later_calls(verdict, reading)
            everywhere += _in_training(verdict, reading, hardest)
            everywhere += _in_other_callings(verdict, reading, probes)
            verdict.notes += _limits(reading)
    named = [each.text for each in reading.equation.mistakes]
    is_wrong = not _usual_kinds(reading).isdisjoint(verdict.except_on)
    ranked = [*(named[:1] if is_wrong else []), *everywhere, *named, *verdict.mistakes]
    verdict.mistakes = [*dict.fromkeys(ranked)]
    verdict.is_always_wrong = is_wrong or bool(everywhere)


def _usual_kinds(reading: Reading) -> set[str]:
    """The kinds that every graph is of, once its caller has added loops or normalised it."""
    kinds = {trials.PLAIN} if reading.equation.loops else {trials.PLAIN, trials.LOOPED}
    is_sum = reading.binding.model == "gcn" and not reading.equation.normalize
    return kinds | {trials.WEIGHTED, trials.LIGHT} if is_sum else kinds


def _in_structure(reading: Reading, fixed: bool) -> Iterator[str]:
    if fixed and reading.nodes in (reading.width, reading.binding.channels):
        yield (
            "It runs only when the number of nodes equals its number of features, as when a "
            "matrix of ones in it is sized by the feature count. Take sizes from the graph."
        )
    elif fixed:
        yield f"It runs only on graphs of {reading.nodes} nodes. Take sizes from the graph."
    if spare := ", ".join(reading.zeroed):
        yield (
            f"No role was found for some parameters, so the check set them to zero: {spare}. "
            "Check the layer again without them."
        )


def _in_evaluation(reading: Reading) -> Iterator[str]:
    if reading.run(reading.plain()).watcher.drops:
        yield "Its dropout stays on in evaluation. Pass training=self.training, or use nn.Dropout."
    if _is_random(reading, training=False):
        yield "Its output is random in evaluation. If that is dropout, drop in training only."


def _on_graphs(verdict: Verdict, reading: Reading, fit: Fit, fixed: bool) -> Trial:
    """Note each kind of graph on which it is wrong. Returns the last trial that it got right."""
    hardest, failed = reading.plain(), verdict.except_on
    excused = {trials.LIGHT} if reading.equation.floors_degree else set()
    for trial in [hardest] if fixed else [hardest, *reading.trials()]:
        simpler = {*_usual_kinds(reading), trial.kind, *trials.BUILDS_ON.get(trial.kind, ())}
        if simpler & {*failed, *excused}:
            if fit.exact and trial.kind == trials.LARGE:  # an overflow shows beside any mistake
                verdict.mistakes += _symptoms(reading, trial)
            continue
        outcome = compare(reading, trial)
        if outcome.agrees and trial.kind != trials.LARGE:
            verdict.error, hardest = max(verdict.error, outcome.worst.error), trial
        elif trial.kind == trials.EMPTY and outcome.result.raised:
            verdict.notes.append("It raises an error on a graph without edges.")
        elif not outcome.agrees:
            failed.append(trial.kind)
            verdict.mistakes += (symptoms := [*_symptoms(reading, trial)])
            if not (symptoms or verdict.difference or _is_named(reading, outcome)):
                verdict.difference = smallest(reading, outcome, [] if fit.exact else fit.readings)
    if not (fit.exact or failed):
        verdict.mistakes.append("It gives other numbers when gradients are off.")
    return hardest


def _is_named(reading: Reading, failed: Comparison) -> bool:
    is_flawed = bool(reading.equation.mistakes) and failed.worst.tensor == "output"
    return is_flawed and reading.explains(failed.trial, failed.result.output)


def _symptoms(reading: Reading, trial: Trial) -> Iterator[str]:
    """The mistakes that show as an infinity inside the layer, or only with large scores."""
    result = reading.run(trial, watcher=Watcher(traces=True))
    infinities, off_diagonal = result.watcher.infinities, ~torch.eye(len(trial.x), dtype=torch.bool)
    if reading.explains(trial, result.output):
        return
    if any(function == "exp" for function, _ in infinities):
        yield (
            "Its exponential overflows when a score is large. Subtract each node's largest score "
            "first, as softmax does."
        )
    elif trial.kind == trials.LARGE and "exp" in result.watcher.called:
        yield (
            "Its own softmax goes wrong when scores are far apart. Subtract each node's own "
            "largest score, and clamp nothing."
        )
    elif not result.output.isfinite().all() and any(
        places.shape[-2:] == off_diagonal.shape and (places.cpu() == off_diagonal).all()
        for _, places in infinities
    ):
        yield (
            "It raises the whole degree matrix to a negative power, so that its zeros become "
            "infinite. Raise the degree vector, and give degree zero a factor of zero."
        )


def _in_later_calls(verdict: Verdict, reading: Reading) -> Iterator[str]:
    """One copy meets the same inputs a few times, and then another graph and other weights."""
    plain, module = reading.plain(), reading.new_copy()
    repeated = reading.run(plain, module=module, calls=4)
    is_steady = reading.explains(plain, repeated.output)
    if repeated.changed_inputs and not is_steady:
        yield (
            "It changes its inputs in place, so a second call on them gives other numbers. Write "
            "adj = adj + ..., and not adj += ..."
        )
    elif repeated.changed_inputs:
        verdict.notes.append("It changes its inputs in place.")
    other = plain._replace(x=plain.x.flip(1) / 2, edges=(plain.edges + 3) % reading.nodes)
    turned = replace(reading, values=-reading.values)
    fill(module, turned.values)
    if not (fresh := compare(turned, other)).agrees:
        verdict.except_on.append(trials.MIXED)
        verdict.difference = verdict.difference or smallest(turned, fresh, [])
    elif not ((is_steady or repeated.changed_inputs) and compare(turned, other, module).agrees):
        yield "It keeps something from an earlier call, and so is wrong on the next."


def _in_mode(reading: Reading, training: bool) -> nn.Module:
    module = reading.new_copy().train(training)
    for each in _ours_in(module):
        each.dropout = 0.0
    return module


def _ours_in(layer: nn.Module) -> list[GATConv | GATv2Conv]:
    """Our own attention layers, whose kernels draw dropout masks where no watcher sees it."""
    return [each for each in layer.modules() if isinstance(each, GATConv | GATv2Conv)]


def _is_random(reading: Reading, training: bool) -> bool:
    one, two = (reading.run(reading.plain(), module=_in_mode(reading, training)) for _ in range(2))
    return error(one.output.nan_to_num(), two.output.nan_to_num()) > LAYER_TOLERANCE[reading.dtype]


def _in_training(verdict: Verdict, reading: Reading, hardest: Trial) -> Iterator[str]:
    """It must compute the same in training, but for a dropout, whose rate the verdict gets."""
    if _is_random(reading, training=True):
        yield "In training it is random in a way that cannot be checked. Use torch's dropout."
        return
    plain = reading.plain()
    outcomes = [compare(reading, trial, _in_mode(reading, True)) for trial in (plain, hardest)]
    if not all(each.agrees for each in outcomes):
        yield "It gives other numbers in training mode, even without dropout."
        return
    rates = [each.dropout for each in _ours_in(reading.layer)]
    for drop in sorted(outcomes[0].result.watcher.drops):
        is_by_edge = reading.binding.model != "gcn" and drop.shape.count(reading.nodes) != 1
        if is_by_edge:  # with all attention dropped, nothing of the neighbours may be left
            wiped = reading.run(plain, watcher=Watcher(drop), module=_in_mode(reading, True))
            silent = reading.but(mistakes=(Mistake("", summed=lambda t, summed: 0 * summed),))
            if not silent.explains(plain, wiped.output):
                yield (
                    "Its dropout comes before the attention is normalised, so a dropped edge is "
                    "not simply left out. Drop after the softmax."
                )
        if is_by_edge and not drop.signed:
            rates.append(drop.rate)
        else:
            verdict.notes.append("In training it has dropout that ours has not.")
    verdict.reading = reading.but(dropout=rates[-1] if rates else 0.0)


def _in_other_callings(verdict: Verdict, reading: Reading, probes: list[Probe]) -> Iterator[str]:
    """A layer may also run on axes that it was not written for, so that is mostly a warning."""
    kinds = {trials.DIRECTED} - {*verdict.except_on}
    tried = [reading.plain(), *(each for each in reading.trials() if each.kind in kinds)]
    own, kind = reading.calling, (reading.calling.form, reading.calling.arguments)
    for probe in probes:
        if probe.calling != own and (probe.calling.form, probe.calling.arguments) == kind:
            other = replace(reading, calling=probe.calling, dtype=probe.dtype)
            if any(not (e.agrees or e.result.raised) for e in (compare(other, t) for t in tried)):
                text = f"It also runs as {other.calling}, but gives wrong numbers there."
                # A GCN's matrix product takes a batch by accident. A GAT's scores hardly do.
                if reading.binding.model != "gcn" and other.calling.axes == "B, N, N":
                    yield text
                else:
                    verdict.notes.append(text)


def _limits(reading: Reading) -> Iterator[str]:
    """What its caller must keep to."""
    plain, attends = reading.plain(), reading.binding.model != "gcn"
    weighted = trials.weighted(plain)
    if attends and reading.calling.has_weights and not compare(reading, weighted).agrees:
        yield "Its matrix must hold only zeros and ones."
    lonely = plain._replace(edges=plain.edges[:, (plain.edges != 1).all(0)])
    if not (reading.equation.loops or (outcome := compare(reading, lonely)).agrees):
        is_finite = attends and outcome.result.output.isfinite().all()
        gets = "a wrong row, as with a mask of -9e15" if is_finite else "NaN or an error"
        yield f"Without its self-loop, a node that has no neighbour gets {gets}."
