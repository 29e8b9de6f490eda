"""Which rows of the table a finding is about, and their order."""

import pandas as pd

from gnn_impls.suite.catalog import DEFAULT_MODELS, MODELS
from gnn_impls.suite.report.methods import GROUPS
from gnn_impls.suite.store.schema import ENOUGH_ROUNDS, WORKLOAD

SETUP = ["machine", "device"]
SHAPE = ["model", "in_channels", "out_channels", "heads"]
# What the workloads of a sweep over graphs have in common.
SERIES = [column for column in WORKLOAD if column != "graph"]

LIMITS = ("too_large", "too_slow")
REAL = ("dataset", "file")  # the families of graphs that were not generated
PLAIN_SPARSE = ("sparse", "csr")
BUILT_IN = ("tutorial", "dense", *PLAIN_SPARSE, "fused")


def only(table: pd.DataFrame, *groups: str) -> pd.DataFrame:
    return table[table.group.isin(groups)]


def timed(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.status == "ok"]


def in_sweeps(table: pd.DataFrame, *sweeps: str) -> pd.DataFrame:
    return table.loc[[not set(sweeps).isdisjoint(tags.split()) for tags in table.sweeps]]


def without_probes(table: pd.DataFrame) -> pd.DataFrame:
    """Drops the graphs that only close in on a crossover, which differ from run to run."""
    return preferring(table[~table.sweeps.str.fullmatch("crossover|custom .*probe")], table)


def plain_calls(table: pd.DataFrame) -> pd.DataFrame:
    """The calls of a layer on a prepared graph, or of a user's whole model."""
    return table[table.task.isin(["layer", "model"])]


def contenders(table: pd.DataFrame) -> pd.DataFrame:
    """The cells that can win. `auto` counts only where the back end that it chose has no time."""
    chosen = table.assign(chosen=table.chosen.where(table.group == "auto", ""))
    chosen = chosen.groupby(WORKLOAD).chosen.transform("max")
    ours = table.group.isin(BUILT_IN) & (table.status == "ok")
    ours &= (chosen == table.backend) | (chosen == "")
    repeats = table.assign(ours=ours).groupby(WORKLOAD).ours.transform("any").astype(bool)
    return table[(table.group != "floor") & ~((table.group == "auto") & repeats)]


def method(table: pd.DataFrame, backend: str) -> pd.DataFrame:
    return table[table.backend == backend]


def preferring(part: pd.DataFrame, whole: pd.DataFrame) -> pd.DataFrame:
    return whole if part.empty else part


def main_models(table: pd.DataFrame) -> pd.DataFrame:
    """The plain GCN and GAT if the table has them, and otherwise what it has."""
    table = preferring(table[table.variant == ""], table)
    return preferring(table[table.model.isin(DEFAULT_MODELS)], table)


def headline(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells of one machine and device that the answer rests on: one layer for each model."""
    cells = main_models(preferring(plain_calls(cells), cells))
    cells = max(groups(cells, "task", "variant", "dtype", "threads"), key=len)
    return pd.concat(max(groups(own, *SHAPE), key=len) for own in by_model(cells)[: len(MODELS)])


def showcase(cells: pd.DataFrame) -> pd.DataFrame:
    """Of the headline's cells, one mode on one graph: the largest with the most sure times."""
    cells = preferring(cells[cells["mode"] == "training"], cells)
    cells = preferring(in_sweeps(cells, "size"), cells)
    cells = cells.sort_values(["nodes", "edges"], ascending=[False, True])
    graphs = groups(cells, "graph")
    sure = timed(cells[cells.samples >= ENOUGH_ROUNDS]).graph.value_counts()
    return ordered(max(graphs, key=lambda own: sure.get(own.graph.iloc[0], 0)), "model")


def groups(rows: pd.DataFrame, *keys: str) -> list[pd.DataFrame]:
    """The rows that share these columns, in the order in which they first appear."""
    return [own for _, own in rows.groupby(list(keys), sort=False)]


def by_model(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return groups(ordered(rows, "model"), "model")


def ordered(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Sorted by these columns, with models and groups in the order in which they are presented."""
    orders = {"model": list(MODELS), "group": list(GROUPS)}

    def key(column: pd.Series) -> pd.Series:
        order = orders.get(str(column.name))
        return column.map({name: place for place, name in enumerate(order)}) if order else column

    return rows.sort_values(list(columns), key=key, kind="stable")
