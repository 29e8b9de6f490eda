"""The findings: whether the methods agree, what each costs, where dense wins, and what to use.

Each says where it was measured, and none rests on a time from too few rounds.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis import curves, selection
from gnn_impls.suite.report.analysis.ranking import CLEAR, against, against_pyg, fastest, mean
from gnn_impls.suite.report.analysis.selection import by_model, method, only, preferring, timed
from gnn_impls.suite.report.methods import named, prose
from gnn_impls.suite.store.schema import WORKLOAD

_LAYER_AND_MODE = [column for column in selection.SERIES if column != "threads"]


def agreement(cells: pd.DataFrame) -> str:
    cells = cells[cells.group != "floor"]
    wrong = cells.backend[cells.status == "mismatch"].unique()
    right = timed(cells[~cells.backend.isin(wrong)]).dropna(subset="error")
    text = f"Wrong numbers came from {words.listing(map(named, wrong))}. " if len(wrong) else ""
    if (count := right.backend.nunique()) > 0:
        who = f"All {count} {'other ' * bool(text)}methods"
        who = who.replace("All 2 ", "Both ") if count > 1 else named(right.backend.iloc[0])
        error = words.error(right.error.max())
        text += f"{who} agreed with the reference, within a relative error of {error}."
    return text.strip()


def three_methods(shown: pd.DataFrame, main: pd.DataFrame, cells: pd.DataFrame) -> list[str]:
    """A paragraph each on the tutorials' code, on dense and on COO, and one for each axis."""
    first = shown.iloc[0]
    same_mode = cells[cells["mode"] == first["mode"]]
    found = {
        axis: curves.pairs_along(axis, same_mode).loc[lambda pairs: ~pairs.few]
        for axis in curves.AXES
    }
    with_dense = {axis: own for axis, own in found.items() if "dense" in set(own.rival_backend)}
    axes = [" ".join(_along(axis, own, cells)) for axis, own in (with_dense or found).items()]
    sparse = only(shown, *selection.PLAIN_SPARSE)
    # The tutorials' own alternative to their dense code is the edge list.
    rivalries = [(only(shown, "tutorial"), preferring(timed(method(shown, "edge_list")), sparse))]
    rivalries += [(only(shown, "dense"), sparse)] * (not any(axes))
    # These two are close, so the noise of one graph or one mode could decide it.
    larger = preferring(selection.in_sweeps(main[main.nodes >= first.nodes], "size"), shown)
    rivalries.append((method(larger, "coo"), method(larger, "edge_list")))
    paragraphs = [" ".join(_versus(own, rivals, cells)) for own, rivals in rivalries]
    return [*paragraphs, *axes, _limit_of_dense(main)]


def _sure(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs that had enough rounds, or if there are none, the others."""
    pairs = pairs.dropna(subset="speedup")
    return preferring(pairs[~pairs.few], pairs)


def _where(pairs: pd.DataFrame) -> str:
    modes = words.listing(sorted(set(pairs["mode"])))
    if pairs.graph.nunique() == 1:
        return f"{modes} on {words.graph(pairs.iloc[0])}"
    return f"{modes}, on average over {words.graphs(pairs)}"


def _versus(own: pd.DataFrame, rivals: pd.DataFrame, cells: pd.DataFrame) -> Iterator[str]:
    """For each layer, one method's time and memory against those of the fastest rival."""
    said = ""
    for mine in by_model(own):
        layer, name = words.layer(mine.iloc[0]), prose(mine.backend.iloc[0])
        if len(pairs := _sure(against(mine, rivals))):
            place = f" in {_where(pairs)}" * (_where(pairs) != said)
            found, rival, said = mean(pairs), prose(pairs.rival_backend.iloc[0]), _where(pairs)
            size = f", with {words.ratio(1 / found.saving)} the memory" * pd.notna(found.saving)
            yield f"For {layer}{place}, {name} {words.relation(found, rival)}{size}."
            yield from _exceptions(pairs, cells, name, rival)
        elif (status := mine.status.iloc[0]) in selection.LIMITS:
            yield f"For {layer} in {_where(mine)}, {name} is {words.status(status)}."


def _elsewhere(pairs: pd.DataFrame, cells: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The methods of these pairs on real graphs and on one thread, with the same layer."""
    first = pairs.iloc[0]
    real = cells.family.isin(selection.REAL) & (cells.threads == first.threads)
    one_thread = (cells.threads == 1) & (first.threads > 1)
    for place, is_there in (("real graphs", real), ("one thread", one_thread)):
        if is_there.any():
            there = cells[is_there].merge(pairs[_LAYER_AND_MODE].drop_duplicates())
            rivals = there[there.backend.isin(pairs.rival_backend)]
            found = against(method(there, first.backend), rivals)
            yield place, found[found.speedup.notna() & ~found.few]


def _exceptions(pairs: pd.DataFrame, cells: pd.DataFrame, name: str, rival: str) -> Iterator[str]:
    """Where the mean of these pairs does not hold."""
    for place, others in _elsewhere(pairs, cells):
        if (found := mean(others)).outcome not in (mean(pairs).outcome, "undecided"):
            yield f"On {place}, however, {name} {words.relation(found, rival)}."


def _along(axis: curves.Axis, pairs: pd.DataFrame, cells: pd.DataFrame) -> Iterator[str]:
    """For each model, who overtakes whom on its longest curve. The tables have the others."""
    if pairs.empty:
        return
    pairs = selection.main_models(preferring(only(pairs, *selection.PLAIN_SPARSE), pairs))
    if axis is curves.DENSITY:
        yield "Density is the share of possible edges that exist."
    for own in by_model(preferring(curves.without_the_map(pairs), pairs)):
        options = selection.groups(own, *curves.CURVE)
        curve = max(options, key=lambda each: (each.backend.nunique(), each.x.nunique()))
        first = curve.iloc[0]
        opening = f"For {first.layer} in {first['mode']} on {first.place}, as {axis.prose} grows, "
        for subject, rivals in curve.groupby("rival_backend", sort=False):
            each = {str(name): own for name, own in rivals.groupby("backend", sort=False)}
            found = {name: curves.crossover(own) for name, own in each.items()}
            if opening or any(point.crosses for point in found.values()):
                yield f"{opening or 'Likewise, '}{prose(str(subject))} {_clauses(axis, found)}."
            if subject == "dense" and axis.of_graphs:
                for name, point in found.items():
                    yield from _off_the_curve(axis, point, _elsewhere(each[name], cells))
            opening = ""


def _clauses(axis: curves.Axis, found: dict[str, curves.Crossover]) -> str:
    """Such as "overtakes COO and the edge list between 1% and 2%; it trails CSR from 1% to 9%"."""
    rivals: dict[str, dict[str, list[str]]] = {}
    for name, point in found.items():
        rivals.setdefault(point.kind, {}).setdefault(point.span(axis), []).append(prose(name))
    return "; it ".join(
        f"{verb} " + ", and ".join(f"{words.listing(who)} {span}" for span, who in spans.items())
        for verb, spans in rivals.items()
    )


def _off_the_curve(
    axis: curves.Axis, point: curves.Crossover, elsewhere: Iterator[tuple[str, pd.DataFrame]]
) -> Iterator[str]:
    """The first clear outcome in each place that the crossover would get wrong."""
    for place, pairs in elsewhere:
        for pair in curves.with_positions(axis, pairs[pairs.outcome.isin(CLEAR)]).itertuples():
            if point.leads_at(pair.x) == (pair.outcome == "faster"):
                yield (
                    f"On {place} this can fail: on {pair.graph}, at {axis.text(pair.x)}, "
                    f"{prose(pair.backend)} {words.relation(pair, 'dense')}."
                )
                break


def _limit_of_dense(cells: pd.DataFrame) -> str:
    """The smallest size that does not fit, said once if it holds for every model."""
    too_large = only(cells[cells.status == "too_large"], "dense")
    if too_large.empty or cells.graph.nunique() == 1:
        return ""
    smallest = selection.ordered(too_large, "model", "nodes").drop_duplicates("model")
    sizes = {cell.model: words.counted(cell.nodes, "node") for cell in smallest.itertuples()}
    limits = [f"at {size} for {words.model(name)}" for name, size in sizes.items()]
    if len(set(sizes.values())) == 1 and len(sizes) == cells.model.nunique():
        limits = [f"at {min(sizes.values())}"]
    return f"Dense no longer fits in memory {words.listing(limits)}."


def recommendations(main: pd.DataFrame, cells: pd.DataFrame) -> list[str]:
    """What to use for each model. A method that gave wrong numbers anywhere is never named."""
    wrong = main[main.status == "mismatch"]
    main = selection.without_probes(main)
    void = main[WORKLOAD].apply(tuple, axis=1).isin(only(wrong, "peer")[WORKLOAD].itertuples(False))
    main = main[~void.where(main.group == "peer", main.backend.isin(wrong.backend))]
    main = timed(selection.contenders(main))
    if not main.duplicated(WORKLOAD).any():
        names = [*map(named, main.backend.unique())]
        return [f"Only {words.listing(names)} got a time." if names else "Nothing got a time."]
    found = []
    for own in by_model(main):
        modes = selection.groups(own.sort_values("mode"), "mode")
        # Between two that are close, the order in one mode is chance.
        differ = len({_ranked(each)[0] for each in modes}) > 1 and any(
            mean(_lead(each)).outcome in CLEAR for each in modes
        )
        opening = f"For {words.layer(own.iloc[0])}, "
        found += [opening + " ".join(_choice(part, cells)) for part in (modes if differ else [own])]
    return found


def _ranked(cells: pd.DataFrame) -> list[str]:
    """The methods by their mean distance from the fastest. Where one has no time, it comes last."""
    ratios = cells.pivot_table("ratio", "backend", WORKLOAD)
    logs = ratios.fillna(2 * ratios.max()).map(np.log)
    return list(logs.mean(axis=1).sort_values(kind="stable").index)


def _lead(cells: pd.DataFrame) -> pd.DataFrame:
    """The best method against the next. Of two that are close, the largest graph picks the best."""
    leaders = [method(cells, name) for name in _ranked(cells)[:2]] + [cells[:0]]
    pairs = _sure(against(leaders[0], leaders[1]))
    if mean(pairs).outcome != "faster" and mean(_largest(pairs)).outcome == "slower":
        return _sure(against(leaders[1], leaders[0]))
    return pairs


def _largest(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs[pairs.nodes == pairs.nodes.max()]


def _choice(own: pd.DataFrame, cells: pd.DataFrame) -> Iterator[str]:
    if (pairs := _lead(own)).empty:
        yield f"only {named(_ranked(own)[0])} got a time."
        return
    best, second, lead = pairs.backend.iloc[0], named(pairs.rival_backend.iloc[0]), mean(pairs)
    if lead.outcome == "faster":
        relation = words.relation(lead, f"the next, {second}")
        yield f"use {named(best)}: it {relation} ({_where(pairs)})."
    elif lead.outcome == "tied":
        yield f"use {named(best)} or {second}: they tie ({_where(pairs)})."
    else:
        yield f"the choice between {named(best)} and {second} is undecided ({_where(pairs)})."
    if lead.outcome != "faster" and (large := mean(_largest(pairs))).outcome == "faster":
        size = words.counted(pairs.nodes.max(), "node")
        yield f"On {size}, {named(best)} {words.relation(large, second)}."
    yield from _exceptions(pairs, cells, named(best), second)
    wins = against(fastest(own), method(own, best))
    for won in selection.groups(wins[wins.outcome == "faster"], "backend"):
        modes, winner = words.listing(sorted(set(won["mode"])), "or"), named(won.backend.iloc[0])
        yield f"In {modes} on {words.graphs(won)}, {winner} beats {named(best)}."
    # The sweep of this name has all of PyG's paths.
    own = preferring(selection.in_sweeps(own, "race"), own)
    if len(gains := _sure(against_pyg(method(own[own.group != "peer"], best), own))):
        place = f" ({_where(gains)})" * (_where(gains) != _where(pairs))
        yield f"{named(best)} {words.relation(mean(gains), 'PyG at its best')}{place}."
        yield from _exceptions(gains, cells, named(best), "PyG")
