"""Which back end for one graph?"""

import math
import tempfile
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pandas as pd

from gnn_impls.backends import registry
from gnn_impls.graph import Graph
from gnn_impls.report.write import write_report
from gnn_impls.store import table
from gnn_impls.suite.contenders.plugins import load_plugins
from gnn_impls.suite.plan.cells import Limits, Plan, shapes_with
from gnn_impls.suite.plan.graphs import NamedGraph, negative_degree
from gnn_impls.suite.plan.presets import Sweep
from gnn_impls.suite.plan.selection import Selection, default_backends, select
from gnn_impls.suite.runner.run import run_plan

CALL_SECONDS = 2.0


def compare(
    graph: Any,
    *,
    backends: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    modes: Sequence[str] | None = None,
    in_channels: int | None = None,
    out_channels: int | None = None,
    heads: int | None = None,
    dtype: str = "float32",
    device: str | None = None,
    threads: int | None = None,
    max_seconds: float = CALL_SECONDS,
    plugins: Sequence[str | Path] | str | Path = (),
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Check and time every back end and PyG on a `Graph`, a PyG `Data` or an `edge_index`.

    Returns a table with a row per model, mode and back end. With `out`, the stored results and
    the report stay in that folder. The other arguments are the flags of `gnn-bench compare`.
    """
    counts = {"in_channels": in_channels, "out_channels": out_channels, "heads": heads}
    for name, count in {**counts, "threads": threads}.items():
        if count is not None and (not isinstance(count, Integral) or count < 1):
            raise ValueError(f"{name} must be a positive integer, got {count!r}")
    if not (isinstance(max_seconds, Real) and 0 < max_seconds < math.inf):
        raise ValueError(f"max_seconds must be a number above 0, got {max_seconds!r}")
    plugins = [plugins] if isinstance(plugins, str | Path) else plugins
    backends, models, modes = ([n] if isinstance(n, str) else n for n in (backends, models, modes))
    selection = Selection(
        backends,
        models,
        modes,
        devices=None if device is None else [str(device)],
        threads=None if threads is None else [int(threads)],
        dtype=dtype,
    )
    named = _named(graph)
    plan = plan_for(named, selection, Limits(float(max_seconds)), plugins, counts)
    with tempfile.TemporaryDirectory() as scratch:
        results, machines = table.load([run_plan(plan, [named], Path(out or scratch))])
    if out is not None:
        write_report(results, machines, Path(out))
    return results


def plan_for(
    named: NamedGraph,
    selection: Selection,
    limits: Limits,
    plugins: Sequence[str | Path],
    counts: dict[str, int | None],
) -> Plan:
    """`counts` overrides the default layers' `in_channels`, `out_channels` and `heads`."""
    if named.graph.num_nodes == 0:
        raise ValueError("the graph has no nodes, so there is nothing to time")
    files = [str(Path(path).resolve()) for path in plugins]
    reachable = {*load_plugins(files), *registry.installed_names(), "pyg", "pyg_sparse"}
    if local := set(selection.backends or ()) & set(registry.backend_names()) - reachable:
        raise ValueError(
            f"the back end {min(local)!r} exists only in this process, and each cell runs in its "
            "own: put it in a file, and pass that in `plugins`"
        )
    shapes = shapes_with(counts)
    rivals = tuple(name for name in default_backends() if name in reachable)
    sweep = Sweep("custom", (named.name,), None if selection.backends else rivals, shapes=shapes)
    return Plan(select([sweep], selection), limits, "compare", files)


def _named(graph: Any) -> NamedGraph:
    if not isinstance(graph, Graph):
        edge_index = getattr(graph, "edge_index", graph)
        nodes, weight = getattr(graph, "num_nodes", None), getattr(graph, "edge_weight", None)
        graph = Graph.from_edge_index(edge_index, nodes, weight)
    weight = None if graph.edge_weight is None else graph.edge_weight.detach().cpu()
    plain = Graph.from_edge_index(graph.edge_index.cpu(), graph.num_nodes, weight)
    no_gcn = negative_degree(plain, range(plain.num_nodes), "passing the edge_index alone")
    return NamedGraph("graph", "file", plain, "given in Python", no_gcn)
