"""The short answer in plain words, computed from the table."""

from collections.abc import Iterator

import pandas as pd

from gnn_impls.report import words
from gnn_impls.report.analysis.crossover import crossover, dense_against_sparse
from gnn_impls.report.analysis.ranking import (
    SETUP,
    SHAPE,
    SPARSE,
    against,
    against_pyg,
    geometric_mean,
    in_sweeps,
    only,
    timed,
    winners,
)

_CONDITIONS = [*SHAPE, "dtype", "threads"]


def verdict(table: pd.DataFrame) -> list[str]:
    """One finding a line. With several machines or devices, each gets a heading line."""
    sections = findings(table)
    if len(sections) == 1:
        return next(iter(sections.values()))
    return [line for setup, lines in sections.items() for line in (f"On {setup}:", *lines)]


def findings(table: pd.DataFrame) -> dict[str, list[str]]:
    """The findings of each machine and device."""
    sections = {}
    for _, cells in table.groupby(SETUP, sort=False):
        layers = cells[cells.task == "layer"]
        sections[words.setup(cells.iloc[0])] = [
            *_article(layers),
            *_dense(layers),
            *_fused(layers),
            *_wins(layers),
            _outcomes(cells),
        ]
    return sections or {"": ["There are no results."]}


def _by_layer(pairs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Ratios grouped by layer, under a name that tells the groups apart."""
    pairs = pairs.dropna(subset="speedup").sort_values(["model", "mode"], ascending=[False, True])
    for _, group in pairs.groupby(_CONDITIONS, sort=False, dropna=False):
        first = group.iloc[0]
        name = words.layer(first)
        if pairs["dtype"].nunique() > 1:
            name += f" in {first['dtype']}"
        if pairs.threads.nunique() > 1:
            name += f" on {words.counted(first.threads, 'thread')}"
        yield name, group


def _preferring(cells: pd.DataFrame, *sweeps: str) -> pd.DataFrame:
    preferred = in_sweeps(cells, *sweeps)
    return cells if preferred.empty else preferred


def _on_largest_graph(pairs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The pairs on each mode's largest graph, grouped by that graph."""
    ordered = pairs.sort_values(["mode", "nodes", "edges"], ascending=[True, False, True])
    largest = ordered[ordered.graph == ordered.groupby("mode").graph.transform("first")]
    yield from largest.groupby("graph", sort=False)


def _article(layers: pd.DataFrame) -> Iterator[str]:
    cells = _preferring(layers, "size")
    article = only(cells, ["tutorial"])
    if len(article) and timed(article).empty:
        causes = ", ".join(map(words.status, article.status.unique()))
        yield f"The tutorials' method (article) got no time: {causes}."
    limit = ", the largest graph it ran" if cells.graph.nunique() > 1 else ""
    for name, pairs in _by_layer(against(only(cells, SPARSE), article)):
        for graph, largest in _on_largest_graph(pairs):
            modes = "; ".join(
                f"in {mode}, "
                + words.listing(
                    f"{pair.backend} is {words.relation(pair.speedup, pair.tie)}"
                    for pair in group.sort_values("backend").itertuples()
                )
                for mode, group in largest.groupby("mode")
            )
            yield f"{name} against the tutorials' method (article) on {graph}{limit}: {modes}."


def _dense(layers: pd.DataFrame) -> Iterator[str]:
    pairs = dense_against_sparse(layers)
    lead = "tuned dense against the best plain sparse back end"
    by_density = [
        f"{name}, {lead} at {words.count(nodes)} nodes: "
        + "; ".join(f"in {mode} it {_overtakes(points)}" for mode, points in sweep.groupby("mode"))
        + "."
        for name, group in _by_layer(in_sweeps(pairs, "density"))
        for nodes, sweep in group.sort_values("density").groupby("nodes")
        if sweep.graph.nunique() > 1
    ]
    yield from by_density or (
        f"{name}, {lead} on {graph}: "
        + words.listing(
            f"{words.relation(pair.speedup, pair.tie)} in {pair.mode}"
            for pair in largest.itertuples()
        )
        + "."
        for name, group in _by_layer(_preferring(pairs, "size"))
        for graph, largest in _on_largest_graph(group)
    )
    by_size = [
        f"{words.number(point.nodes, 2)} nodes in {name} {mode}"
        for name, group in _by_layer(in_sweeps(pairs, "size"))
        for mode, points in group.sort_values("density").groupby("mode")
        if (point := crossover(points))
    ]
    if by_size:
        limits = words.listing(by_size)
        yield f"At a fixed mean degree, dense leads plain sparse up to about {limits}."


def _overtakes(points: pd.DataFrame) -> str:
    sparsest, densest = (
        f"{words.relation(pair.speedup, pair.tie)} at {words.percent(pair.density)}"
        for pair in points.iloc[[0, -1]].itertuples()
    )
    if point := crossover(points):
        return f"overtakes at about {words.percent(point.density)} density ({sparsest}, {densest})"
    return f"is {sparsest} density and {densest}"


def _fused(layers: pd.DataFrame) -> Iterator[str]:
    cells = _preferring(layers, "race")
    paths = sorted(set(timed(only(cells, ["peer"])).backend))
    for backend, fused in only(cells, ["fused"]).groupby("backend"):
        for name, pairs in _by_layer(against_pyg(fused, cells)):
            peer = paths[0] if len(paths) == 1 else "PyG's fastest path"
            scope = pairs.graph.iloc[0]
            if pairs.graph.nunique() > 1:
                scope = f"{pairs.graph.nunique()} graphs (geometric mean)"
            modes = words.listing(
                _mean_relation(str(mode), group) for mode, group in pairs.groupby("mode")
            )
            yield f"{name}, {backend} against {peer} on {scope}: {modes}."
    if (only(layers, ["peer"]).status == "mismatch").any():
        yield "Ratios against PyG are void, and left out, where one of its paths mismatched."


def _mean_relation(mode: str, pairs: pd.DataFrame) -> str:
    mean = f"{words.relation(geometric_mean(pairs.speedup), pairs.tie.all())} in {mode}"
    worst = pairs.loc[pairs.speedup.idxmin()]
    if len(pairs) == 1:
        return mean
    return f"{mean} (at worst {words.relation(worst.speedup, worst.tie)})"


def _wins(layers: pd.DataFrame) -> Iterator[str]:
    contests = winners(layers).dropna(subset="margin")
    if contests.empty:
        return
    wins = contests[~contests.tie].winner.value_counts()
    tally = [f"{backend} wins {won}" for backend, won in wins.items()]
    if ties := int(contests.tie.sum()):
        tally.append(f"{ties} {'is a tie' if ties == 1 else 'are ties'}")
    yield f"Of {words.counted(len(contests), 'contested workload')}, {words.listing(tally)}."


def _outcomes(cells: pd.DataFrame) -> str:
    parts = [f"{len(timed(cells)):,} timed"]
    if noisy := int(timed(cells).noisy.sum()):
        parts[0] += f" ({noisy:,} noisy)"
    for status, group in cells[cells.status != "ok"].groupby("status"):
        part = f"{len(group):,} {words.status(status)}"
        if status not in ("too_large", "too_slow"):
            part += f" ({', '.join(group.backend.unique())})"
        parts.append(part)
    return f"{words.counted(len(cells), 'cell')}: {', '.join(parts)}."
