"""The sentences on the three methods: their agreement, what each costs, and where dense wins."""

from collections.abc import Iterator

import pandas as pd

from gnn_impls.report import words
from gnn_impls.report.analysis.crossover import against_dense, time_crossover
from gnn_impls.report.analysis.ranking import against, fastest
from gnn_impls.report.analysis.selection import PLAIN_SPARSE, only, ordered, preferring, timed
from gnn_impls.report.methods import named, prose

LIMITS = ("too_large", "too_slow")


def by_model(cells: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    groups = ordered(cells, "model").groupby("model", sort=False)
    return [(words.model(str(model)), own) for model, own in groups]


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


def three_methods(shown: pd.DataFrame, main: pd.DataFrame) -> list[str]:
    """A paragraph each on the tutorials' code, on COO and on dense, where they were timed."""
    first = shown.iloc[0]
    # The tutorials' own alternative to their dense code is the edge list.
    sparse = only(shown, *PLAIN_SPARSE)
    edge_list = sparse[sparse.backend == "edge_list"]
    crossovers = " ".join(_crossovers(main[main["mode"] == first["mode"]]))
    on_the_graph = [
        _versus(only(shown, "tutorial"), preferring(timed(edge_list), sparse)),
        _versus(shown[shown.backend == "coo"], edge_list),
        "" if crossovers else _versus(only(shown, "dense"), sparse),
    ]
    found = list(filter(None, on_the_graph))
    if found:
        size = f"{words.counted(first.nodes, 'node')} and {words.counted(first.edges, 'edge')}"
        found[0] = f"These figures are for {first['mode']} on {size}. {found[0]}"
    return [*found, " ".join(filter(None, [crossovers, _limit_of_dense(main)]))]


def _versus(cells: pd.DataFrame, rivals: pd.DataFrame) -> str:
    """For each model, one method's time and memory against those of the same rival."""
    sentences = []
    for name, own in by_model(cells):
        cell, rival = own.iloc[0], fastest(rivals[rivals.model == own.model.iloc[0]])
        if cell.status in LIMITS:
            sentences.append(f"For {name}, {prose(cell.backend)} is {words.status(cell.status)}.")
        for pair in against(own, rival).dropna(subset="speedup").itertuples():
            relation = words.relation(pair.speedup, pair.tie)
            speed = "ties with" if relation == "tied" else f"is {relation} than"
            size = f", with {words.ratio(1 / pair.saving)} the memory" * pd.notna(pair.saving)
            rival_name = prose(pair.rival_backend)
            sentences.append(f"For {name}, {prose(cell.backend)} {speed} {rival_name}{size}.")
    return " ".join(sentences)


def _crossovers(cells: pd.DataFrame) -> Iterator[str]:
    """At the size that has the most models, and then the most densities."""
    pairs = only(against_dense(cells), *PLAIN_SPARSE)
    if pairs.empty:
        return
    sizes = pairs.groupby("nodes")[["model", "graph"]].nunique()
    nodes = sizes.sort_values(["model", "graph"], kind="stable").index[-1]
    yield (
        f"A dense matrix needs a high density, which is the share of possible edges that exist. "
        f"These densities are for {cells['mode'].iloc[0]} on {words.counted(nodes, 'node')}."
    )
    for name, own in by_model(pairs[pairs.nodes == nodes]):
        points = {prose(str(b)): time_crossover(p) for b, p in own.groupby("backend", sort=False)}
        passed = [f"{m} {words.crossover(*p)}" for m, p in points.items() if p.side != "above"]
        ahead = [
            f"{m} up to {words.percent(p.density)}" for m, p in points.items() if p.side == "above"
        ]
        clauses = [f"overtakes {words.listing(passed)}"] if passed else []
        clauses += [f"does not beat {words.listing(ahead, 'or')}"] if ahead else []
        yield f"For {name}, dense {', but '.join(clauses)}."


def _limit_of_dense(cells: pd.DataFrame) -> str:
    """The smallest size that does not fit, said once if it holds for every model."""
    too_large = only(cells[cells.status == "too_large"], "dense")
    if too_large.empty or cells.graph.nunique() == 1:
        return ""
    sizes = {name: words.counted(own.nodes.min(), "node") for name, own in by_model(too_large)}
    limits = [f"at {size} for {name}" for name, size in sizes.items()]
    if len(set(sizes.values())) == 1 and len(sizes) == cells.model.nunique():
        limits = [f"at {min(sizes.values())}"]
    return f"Dense no longer fits in memory {words.listing(limits)}."
