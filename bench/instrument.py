"""Measure the benchmarks' own error, on back ends whose cost is known. See docs/results.md.

python bench/instrument.py [plain] [fused] [twice]
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from gnn_impls.suite.contenders.plugins import load_plugins
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.plan.presets import Sweep
from gnn_impls.suite.plan.selection import Selection, select
from gnn_impls.suite.runner.run import run_plan
from gnn_impls.suite.store import table
from gnn_impls.suite.store.schema import TIE_MARGIN, WORKLOAD

PLUGINS = (str(Path(__file__).resolve().parents[1] / "examples" / "known_costs.py"),)
# With two models and two modes, each of these graphs gives four pairs of twins.
GRAPHS = tuple(f"uniform-n{n}-e{4 * n}" for n in (round(32 * 1.5**step) for step in range(13)))
# On these a second pass costs as much as the first: the messages outgrow the cache, and the
# Python around a call, which `twice` does not repeat, is too short to count.
LARGE_GRAPHS = tuple(f"uniform-n{n}-e{16 * n}" for n in range(10_000, 15_000, 500))


def twins(one: str, other: str) -> str:
    cells = _timed(GRAPHS, Selection([one, other], devices=["cpu"]))
    slower = cells.sort_values("ratio_high").drop_duplicates(WORKLOAD, keep="last")
    gap = slower.ratio - 1
    claimed = (slower.ratio >= TIE_MARGIN) & (slower.ratio_low > 1)
    return (
        f"{one} and {other}, {len(slower)} pairs: median gap {gap.median():.1%}, "
        f"within 5% in {(gap < 0.05).sum()}, worst {gap.max():.1%}, "
        f"a winner claimed in {claimed.sum()}"
    )


def twice() -> str:
    cells = _timed(LARGE_GRAPHS, Selection(["edge_list", "twice"], ["gcn"], ["inference"], ["cpu"]))
    ratios = cells.ratio[cells.backend == "twice"]
    return (
        f"twice the work, {len(ratios)} graphs: median {ratios.median():.2f}, "
        f"from {ratios.min():.2f} to {ratios.max():.2f}, "
        f"within 5% of 2 in {ratios.between(1.9, 2.1).sum()}"
    )


def _timed(graphs: tuple[str, ...], selection: Selection) -> pd.DataFrame:
    plan = Plan(select([Sweep("custom", graphs)], selection), plugins=PLUGINS)
    with tempfile.TemporaryDirectory() as out:
        cells = table.load([run_plan(plan, [], Path(out))])[0]
    if (reasons := cells.reason[cells.status != "ok"]).size:
        sys.exit(f"a cell was not timed: {reasons.iloc[0]}")
    return cells


if __name__ == "__main__":
    load_plugins(PLUGINS)
    parts = {
        "plain": lambda: twins("edge_list", "twin"),
        "fused": lambda: twins("fused_cpu", "fused_twin"),
        "twice": twice,
    }
    for name in sys.argv[1:] or parts:
        print(parts[name](), flush=True)
