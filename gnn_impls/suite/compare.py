"""Which back end for one graph?"""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from gnn_impls.backends.shared import registry
from gnn_impls.graph import Graph
from gnn_impls.report.write import write_report
from gnn_impls.store import table
from gnn_impls.suite import contenders
from gnn_impls.suite.cells import Cell, Limits, Shape, shapes_with
from gnn_impls.suite.contenders.plugins import load_plugins
from gnn_impls.suite.plan.graphs import NamedGraph, negative_degree
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.plan.presets import Sweep
from gnn_impls.suite.plan.selection import Selection, select
from gnn_impls.suite.plan.subjects import Subject
from gnn_impls.suite.runner.run import run_plan

CALL_SECONDS = 2.0

Names = Sequence[str] | None
Paths = Sequence[str | Path] | str | Path


def compare(
    graph: Any,
    *,
    backends: Names = None,
    models: Names = None,
    modes: Names = None,
    in_channels: int | None = None,
    out_channels: int | None = None,
    heads: int | None = None,
    dtype: str = "float32",
    device: str | None = None,
    threads: int | None = None,
    max_seconds: float = CALL_SECONDS,
    plugins: Paths = (),
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Check and time every back end and PyG on a `Graph`, a PyG `Data` or an `edge_index`.

    Returns a table with a row per model, mode and back end. With `out`, the stored results and
    the report stay in that folder. The other arguments are the flags of `gnn-bench compare`.
    """
    selection = selection_of(backends, models, modes, device, threads, dtype)
    counts = {"in_channels": in_channels, "out_channels": out_channels, "heads": heads}
    shapes, limits = shapes_with(counts, selection.models), limits_of(max_seconds)
    named = _named(graph)
    return results_of(plan_for(named, shapes, selection, limits, plugins), named, out)


def selection_of(
    backends: Names, models: Names, modes: Names, device: Any, threads: int | None, dtype: str
) -> Selection:
    """From the arguments of a Python call, where one name may stand for a list."""
    backends, models, modes = ([n] if isinstance(n, str) else n for n in (backends, models, modes))
    devices = None if device is None else [str(device)]
    counts = None if threads is None else [threads]
    return Selection(backends, models, modes, devices, counts, dtype)


def limits_of(max_seconds: float) -> Limits:
    if not (isinstance(max_seconds, Real) and 0 < max_seconds < math.inf):
        raise ValueError(f"max_seconds must be a number above 0, got {max_seconds!r}")
    return Limits(float(max_seconds))


def plan_for(
    named: NamedGraph,
    shapes: tuple[Shape, ...],
    selection: Selection,
    limits: Limits,
    plugins: Paths,
) -> Plan:
    if named.graph.num_nodes == 0:
        raise ValueError("the graph has no nodes, so there is nothing to time")
    plan = plan_of(Sweep("custom", (named.name,), shapes=shapes), selection, limits, plugins)
    return replace(plan, always_timed=_leanest_peers(plan.cells, named))


def plan_of(sweep: Sweep, selection: Selection, limits: Limits, plugins: Paths) -> Plan:
    """The cells of `sweep`, without the back ends that a worker's process would not find."""
    paths = [plugins] if isinstance(plugins, str | Path) else plugins
    files = tuple(str(Path(path).resolve()) for path in paths)
    reachable = {*load_plugins(files), *registry.installed_names()}
    local = set(registry.backend_names()) - reachable
    if wanted := local.intersection(selection.backends or ()):
        raise ValueError(
            f"the back end {min(wanted)!r} exists only in this process, and each cell runs in its "
            "own: put it in a file, and pass that in `plugins`"
        )
    cells = [cell for cell in select([sweep], selection) if cell.backend not in local]
    return Plan(cells, limits, "compare", files)


def results_of(plan: Plan, subject: Subject, out: str | Path | None) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        results, machines = table.load([run_plan(plan, [subject], Path(out or scratch))])
    if out is not None:
        write_report(results, machines, Path(out))
    return results


def _leanest_peers(cells: list[Cell], named: NamedGraph) -> frozenset[Cell]:
    """PyG's leanest path in each workload. Without its time, an answer has nothing to stand on."""

    def needed_bytes(cell: Cell) -> float:
        cost = contenders.find(cell.backend).cost(cell, named.graph)
        return cost.layout_bytes + cost.peak_bytes if cost else math.inf

    peers = [cell for cell in cells if cell.group == "peer" and not named.refusal(cell)]
    leanest_last = sorted(peers, key=needed_bytes, reverse=True)
    return frozenset({cell.workload: cell for cell in leanest_last}.values())


def _named(graph: Any) -> NamedGraph:
    if not isinstance(graph, Graph):
        edge_index = getattr(graph, "edge_index", graph)
        nodes, weight = getattr(graph, "num_nodes", None), getattr(graph, "edge_weight", None)
        graph = Graph.from_edge_index(edge_index, nodes, weight)
    weight = None if graph.edge_weight is None else graph.edge_weight.detach().cpu()
    plain = Graph.from_edge_index(graph.edge_index.cpu(), graph.num_nodes, weight)
    no_gcn = negative_degree(plain, range(plain.num_nodes), "passing the edge_index alone")
    return NamedGraph("graph", "file", plain, "given in Python", no_gcn)
