"""Numbers and workloads as people read them. A missing number is a dash."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.store.schema import ENOUGH_ROUNDS, is_starved

MISSING = "–"
FEW = "†"
FEW_NOTE = f"{FEW} marks a figure from fewer than {ENOUGH_ROUNDS} rounds, which decides nothing."

Row = Any  # of a table, by `itertuples` or `iloc`, with its columns as attributes

_WHOLE_MODELS = ("model", "epoch", "epoch_sparse")
_FAMILIES = {"uniform": "a random graph", "power_law": "a power-law graph", "grid": "a grid"}
_VARIANTS = {
    "edge8": "8 edge features",
    "molecules1": "one molecule",
    "textbook": "the textbook program",
    "textbook_torch_dropout": "the textbook program with torch's dropout",
    "repeated": "the same graph again",
    "new": "a new graph each call",
    "molecules128": "128 molecules",
    "residual256": "residual, 256 wide",
    "sampled": "sampled neighbours",
}


def number(value: float, digits: int = 3) -> str:
    if pd.isna(value):
        return MISSING
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 1000 else f"{rounded:g}"


def count(value: float) -> str:
    return MISSING if pd.isna(value) else f"{value:,.0f}"


def counted(amount: float, noun: str) -> str:
    return f"{count(amount)} {noun}{'' if amount == 1 else 's'}"


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    if pd.isna(value):
        return MISSING
    power = sum(value >= 0.9995 * step**power for power in range(1, len(units)))
    return f"{number(value / step**power)} {units[power]}".strip()


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"])


def size(num_bytes: float) -> str:
    return _scaled(num_bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"])


def percent(share: float) -> str:
    return MISSING if pd.isna(share) else f"{number(100 * share, 2)}%"


def ratio(value: float) -> str:
    if pd.isna(value):
        return MISSING
    return f"{value:.2f}×" if 0.1 <= value < 2 else f"{number(value, 2)}×"


def error(value: float) -> str:
    return MISSING if pd.isna(value) else f"{value:.1e}"


def mark(few: bool) -> str:
    return FEW if few else ""


def lead(pair: Row) -> str:
    """A speed-up in a table, with what is known against it."""
    doubt = {"tied": " (tie)", "undecided": " (undecided)"}.get(pair.outcome, "")
    return MISSING if pd.isna(pair.speedup) else ratio(pair.speedup) + (mark(pair.few) or doubt)


def relation(pair: Row, rival: str) -> str:
    """What follows the subject of a comparison, such as "is 2× faster than COO"."""
    if pair.outcome in ("faster", "slower"):
        return f"is {ratio(max(pair.speedup, 1 / pair.speedup))} {pair.outcome} than {rival}"
    return f"ties with {rival}" if pair.outcome == "tied" else f"is undecided against {rival}"


def costs(pair: Row, rival: str) -> str:
    """`relation` on one workload, with both times and both sizes."""
    times = f"{time(pair)} against {duration(pair.rival_steady_seconds)}{mark(pair.rival_few)}"
    saved = pair.rival_memory - pair.memory
    change = f"{'saves' if saved >= 0 else 'adds'} {size(abs(saved))}"
    return (
        f"{relation(pair, rival)} ({times}), and "
        f"{'its memory cannot be compared' if pd.isna(saved) else change} "
        f"({memory(pair.memory)} against {memory(pair.rival_memory)})"
    )


def status(name: str) -> str:
    return "out of memory" if name == "too_large" else name.replace("_", " ")


def time(cell: Row) -> str:
    """Its steady time, marked if that rests on few rounds, or else why it has none."""
    if cell.status != "ok":
        return status(cell.status)
    return duration(cell.steady_seconds) + mark(cell.samples < ENOUGH_ROUNDS)


def memory(num_bytes: float) -> str:
    """Of a call that was timed."""
    return "unknown" if pd.isna(num_bytes) else size(num_bytes)


def remarks(cell: Row, *first: str) -> str:
    """Why its time is less sure than others, or why it has none."""
    starved = [f"had {percent(cell.cpu_share)} of the CPU"] * is_starved(cell.cpu_share)
    few = [f"{FEW} only {counted(cell.samples, 'round')}"] * bool(cell.samples < ENOUGH_ROUNDS)
    flaws = ", ".join(filter(None, [*first, "noisy" * bool(cell.noisy), *starved, *few]))
    return ": ".join(filter(None, [flaws, cell.reason]))


def listing(items: Iterable[str], joint: str = "and") -> str:
    *most, last = items
    return f"{', '.join(most)} {joint} {last}" if most else last


def model(name: str) -> str:
    """A user's own model goes by the name of its class."""
    return MODELS[name].title if name in MODELS else name


def layer(cell: Row) -> str:
    """Such as "GCN 64→64" or "GAT 64→8 heads of 8". A whole model has no one shape."""
    name = model(cell.model)
    if cell.model in MODELS and cell.task not in _WHOLE_MODELS:
        heads = f"{counted(cell.heads, 'head')} of " if MODELS[cell.model].heads else ""
        name += f" {count(cell.in_channels)}→{heads}{count(cell.out_channels)}"
    name += " on sparse features" * (cell.task == "epoch_sparse")
    return f"{name} ({_VARIANTS.get(cell.variant, cell.variant)})" if cell.variant else name


def graph(cell: Row) -> str:
    if pd.isna(cell.nodes):
        return cell.graph
    name = "batches from " * (cell.task == "batches") + _FAMILIES.get(cell.family, cell.graph)
    return f"{name} with {counted(cell.nodes, 'node')} and {counted(cell.edges, 'edge')}"


def graphs(cells: pd.DataFrame) -> str:
    """Which graphs a mean covers."""
    sizes = " to ".join(dict.fromkeys(map(count, cells.nodes.agg(["min", "max"]))))
    return f"{counted(cells.graph.nunique(), 'graph')} of {sizes} nodes"


def busy(cpu_shares: Sequence[float], total: int) -> str:
    """From the shares of the cells that had too little of the CPU."""
    return (
        f"The machine was busy: {count(len(cpu_shares))} of {counted(total, 'timing')} had on "
        f"average only {percent(sum(cpu_shares) / len(cpu_shares))} of the CPU."
    )


def runs(machines: Sequence[dict[str, Any]]) -> str:
    """Which runs a report shows."""
    each = [
        f"the {run['preset']} run that began at {run['started']} on {run['machine']}, with "
        + (f"commit {run['commit'][:8]}" if run["commit"] else "code that is in no commit")
        + f" and torch {run['versions'].get('torch', MISSING)}"
        for run in machines
    ]
    stopped = " A run was stopped early, so benchmarks are missing: see gnn-bench run --resume."
    is_whole = not any(run.get("unfinished") for run in machines)
    return f"This is {'; joined with '.join(each)}.{'' if is_whole else stopped}"


def setup(cell: Row) -> str:
    return f"{cell.machine} ({cell.device})"
