"""Which back end for one graph?"""

import math
import sys
import tempfile
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from gnn_impls.backends import registry
from gnn_impls.data.files import ReadOptions
from gnn_impls.graph import Graph
from gnn_impls.suite import contenders
from gnn_impls.suite.cells import Cell, Limits, shapes_with
from gnn_impls.suite.contenders.plugins import load_plugins
from gnn_impls.suite.copies import UNSENDABLE
from gnn_impls.suite.entrants import ComparedGraph, Counts, Layers
from gnn_impls.suite.plan.graphs import NamedGraph, negative_degree, resolve
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.plan.presets import Sweep
from gnn_impls.suite.plan.selection import Selection, select
from gnn_impls.suite.plan.subjects import Subject
from gnn_impls.suite.report.analysis.ranking import against_pyg, busy_warning
from gnn_impls.suite.report.text.own import own_entrants
from gnn_impls.suite.report.write import write_report
from gnn_impls.suite.runner.host import Host
from gnn_impls.suite.runner.run import run_plan
from gnn_impls.suite.store import table
from gnn_impls.suite.store.schema import WORKLOAD

CALL_SECONDS = 2.0
# A notebook shows only the first and last ten columns.
FIRST_COLUMNS = [
    *("model", "mode", "backend", "seconds", "speedup"),
    *("peak_bytes", "layout_bytes", "status", "reason"),
]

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
    layers: Layers | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Check and time every back end and PyG on one graph.

    That is a `Graph`, a PyG `Data`, an `edge_index`, a file's path or the name of a data set.
    `layers` are your own, by name: they run at their own widths, and how they fared is printed.
    Returns a table with a row per model, mode and back end. With `out`, the stored results and
    the report stay in that folder. The other arguments are the flags of `gnn-bench compare`.
    """
    selection = selection_of(backends, models, modes, device, threads, dtype)
    counts = {"in_channels": in_channels, "out_channels": out_channels, "heads": heads}
    shapes_with(counts, selection.models)  # refuses bad widths before the graph is read
    limits = limits_of(max_seconds)
    subject = ComparedGraph.of(_named(graph), {} if layers is None else layers)
    plan = plan_for(subject, counts, selection, limits, plugins)
    return results_of(plan, subject, out, own_entrants if layers else lambda _: [])


def say(paragraphs: Iterable[str]) -> None:
    for each in paragraphs:
        print(textwrap.fill(each, 100, break_on_hyphens=False), flush=True)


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
    subject: ComparedGraph, counts: Counts, selection: Selection, limits: Limits, plugins: Paths
) -> Plan:
    if subject.graph.num_nodes == 0:
        raise ValueError("the graph has no nodes, so there is nothing to time")
    sweep = Sweep("custom", (subject.name,), shapes=subject.shapes(counts, selection.models))
    others = [name for name in selection.backends or () if name not in subject.entrants]
    plan = plan_of(sweep, replace(selection, backends=others), limits, plugins)
    cells = plan.cells + subject.cells_beside(plan.cells)  # a layer takes part without being named
    return replace(plan, cells=cells, always_timed=_leanest_peers(cells, subject))


def plan_of(sweep: Sweep, selection: Selection, limits: Limits, plugins: Paths) -> Plan:
    """The cells of `sweep`, without the back ends that a worker's process would not find."""
    files = files_of(plugins)
    reachable = {*load_plugins(files), *registry.installed_names()}
    local = set(registry.backend_names()) - reachable
    if wanted := local.intersection(selection.backends or ()):
        raise ValueError(
            f"the back end {min(wanted)!r} exists only in this process, and each is timed in its "
            "own: put it in a file, and pass that in `plugins`"
        )
    cells = [cell for cell in select([sweep], selection) if cell.backend not in local]
    return Plan(cells, limits, "compare", files)


def files_of(plugins: Paths) -> tuple[str, ...]:
    paths = [plugins] if isinstance(plugins, str | Path) else plugins
    return tuple(str(Path(path).resolve()) for path in paths)


def stored_run(
    plan: Plan, subject: Subject, out: Path, overwrite: bool = False, host: Host | None = None
) -> Path:
    path = run_plan(plan, [subject], out, overwrite=overwrite, host=host)
    if isinstance(subject, ComparedGraph):
        subject.annotate(path)
    return path


def results_of(
    plan: Plan,
    subject: Subject,
    out: str | Path | None,
    verdict: Callable[[pd.DataFrame], list[str]],
) -> pd.DataFrame:
    """Run the plan, print the `verdict` on its results, and return them with their speed-ups."""
    with tempfile.TemporaryDirectory() as scratch:
        results, machines = table.load([stored_run(plan, subject, Path(out or scratch))])
    if out is not None:
        write_report(results, machines, Path(out))
    if len(unsent := results.reason[results.reason.str.contains(UNSENDABLE)]):
        raise ValueError(unsent.iloc[0].removeprefix("ValueError: "))
    say(verdict(results))
    for cell in results[results.status == "mismatch"].itertuples():
        where = f"{cell.backend} gave wrong numbers for {cell.model} in {cell.mode}"
        warnings.warn(f"{where}: {cell.reason}", stacklevel=3)
    if warning := busy_warning(results):
        warnings.warn(warning, stacklevel=3)
    # Like `ratio`, it is what was measured, also where a busy machine names no winner.
    pairs = against_pyg(results, results)
    pairs["speedup"] = pairs.rival_ratio / pairs.ratio
    keys = [*WORKLOAD, "backend"]
    results = results.merge(pairs[[*keys, "speedup"]], "left", keys)
    return results[[*FIRST_COLUMNS, *results.columns.drop(FIRST_COLUMNS)]]


def _leanest_peers(cells: list[Cell], named: NamedGraph) -> frozenset[Cell]:
    """PyG's leanest path in each workload. Without its time, an answer has nothing to stand on."""

    def needed_bytes(cell: Cell) -> float:
        cost = contenders.find(cell.backend).cost(cell, named.graph)
        return cost.layout_bytes + cost.peak_bytes if cost else math.inf

    peers = [cell for cell in cells if cell.group == "peer" and not named.refusal(cell)]
    leanest_last = sorted(peers, key=needed_bytes, reverse=True)
    return frozenset({cell.workload: cell for cell in leanest_last}.values())


def announced(text: str, options: ReadOptions) -> NamedGraph:
    """The graph that a user named, after a line on how it was read."""
    named = resolve(text, options)
    sizes = f"{named.graph.num_nodes:,} nodes, {named.graph.num_edges:,} edges"
    print(f"{named.name}: {sizes} ({named.description})", file=sys.stderr)
    return named


def _named(graph: Any) -> NamedGraph:
    if isinstance(graph, str | Path):
        return announced(str(graph), ReadOptions())
    if not isinstance(graph, Graph):
        edge_index = getattr(graph, "edge_index", graph)
        nodes, weight = getattr(graph, "num_nodes", None), getattr(graph, "edge_weight", None)
        graph = Graph.from_edge_index(edge_index, nodes, weight)
    weight = None if graph.edge_weight is None else graph.edge_weight.detach().cpu()
    plain = Graph.from_edge_index(graph.edge_index.cpu(), graph.num_nodes, weight)
    no_gcn = negative_degree(plain, range(plain.num_nodes), "passing the edge_index alone")
    return NamedGraph("graph", "file", plain, "given in Python", no_gcn)
