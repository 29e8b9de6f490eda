"""The sentences on the three methods: their agreement, what each costs, and where dense wins."""

from collections.abc import Iterator

import pandas as pd

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.crossover import against_dense, time_crossover
from gnn_impls.suite.report.analysis.ranking import against, fastest, geometric_mean
from gnn_impls.suite.report.analysis.selection import (
    PLAIN_SPARSE,
    in_sweeps,
    only,
    ordered,
    preferring,
    timed,
)
from gnn_impls.suite.report.methods import named, prose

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
    same_mode = main[main["mode"] == first["mode"]]
    crossovers = " ".join(_crossovers(same_mode))
    sparse = only(shown, *PLAIN_SPARSE)
    # The tutorials' own alternative to their dense code is the edge list.
    tutorial = _versus(only(shown, "tutorial"), preferring(timed(_edge_list(shown)), sparse))
    dense = "" if crossovers else _versus(only(shown, "dense"), sparse)
    # These two are close, so one graph's noise could decide it.
    larger = preferring(in_sweeps(same_mode[same_mode.nodes >= first.nodes], "size"), shown)
    coo = _versus(larger[larger.backend == "coo"], _edge_list(larger))
    if coo and (graphs := larger[larger.backend == "coo"].graph.nunique()) > 1:
        coo += f" That is the mean over {graphs} graphs of {words.count(first.nodes)} nodes and up."
    found = list(filter(None, [tutorial, coo, dense]))
    if found:
        size = f"{words.counted(first.nodes, 'node')} and {words.counted(first.edges, 'edge')}"
        found[0] = f"These figures are for {first['mode']} on {size}. {found[0]}"
    return [*found, " ".join(filter(None, [crossovers, _limit_of_dense(main)]))]


def _edge_list(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells.backend == "edge_list"]


def _versus(cells: pd.DataFrame, rivals: pd.DataFrame) -> str:
    """For each model, one method's time and memory against those of the same rival."""
    sentences = []
    for name, own in by_model(cells):
        subject = f"For {name}, {prose(own.backend.iloc[0])}"
        if len(pairs := against(own, fastest(rivals)).dropna(subset="speedup")):
            relation = words.relation(geometric_mean(pairs.speedup), pairs.tie.all())
            speed = "ties with" if relation == "tied" else f"is {relation} than"
            size = geometric_mean(1 / pairs.saving)
            memory = f", with {words.ratio(size)} the memory" * pd.notna(size)
            sentences.append(f"{subject} {speed} {prose(pairs.rival_backend.iloc[0])}{memory}.")
        elif (status := own.status.iloc[0]) in LIMITS:
            sentences.append(f"{subject} is {words.status(status)}, so it has no time.")
    return " ".join(sentences)


def _crossovers(cells: pd.DataFrame) -> Iterator[str]:
    """At the size that has the most models, and then the most densities."""
    pairs = only(against_dense(cells), *PLAIN_SPARSE)
    if pairs.empty:
        return
    sizes = pairs.groupby("nodes")[["model", "graph"]].nunique()
    nodes = sizes.sort_values(["model", "graph"], kind="stable").index[-1]
    yield (
        "Density is the share of possible edges that exist. These densities are for "
        f"{cells['mode'].iloc[0]} on {words.counted(nodes, 'node')}."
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
