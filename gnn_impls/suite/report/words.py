"""Numbers and workloads as people read them. A missing number is a dash."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.store.schema import TIE_MARGIN, is_starved

MISSING = "–"

_WHOLE_MODELS = ("model", "epoch", "epoch_sparse")
_FAMILIES = {"uniform": "a random graph", "power_law": "a power-law graph", "grid": "a grid"}
_VARIANTS = {
    "edge8": "8 edge features",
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


def brief_count(value: float) -> str:
    return _scaled(value, 1000, ["", "k", "M", "G"]).replace(" ", "")


def percent(share: float) -> str:
    return MISSING if pd.isna(share) else f"{number(100 * share, 2)}%"


def ratio(value: float) -> str:
    if pd.isna(value):
        return MISSING
    return f"{value:.2f}×" if 0.1 <= value < 2 else f"{number(value, 2)}×"


def error(value: float) -> str:
    return MISSING if pd.isna(value) else f"{value:.1e}"


def relation(speedup: float, tie: bool) -> str:
    if pd.isna(speedup):
        return MISSING
    if tie or 1 / TIE_MARGIN < speedup < TIE_MARGIN:
        return "tied"
    return f"{ratio(speedup)} faster" if speedup > 1 else f"{ratio(1 / speedup)} slower"


def crossover(side: str, density: float) -> str:
    if side == "above":
        return "never" if density > 0.99 else f"not by {percent(density)}"
    return (
        "at any density" if side == "below" and density < 0.0011 else f"{side} {percent(density)}"
    )


def status(name: str) -> str:
    return "out of memory" if name == "too_large" else name.replace("_", " ")


def time_or_status(cell: Any) -> str:
    return duration(cell.seconds) if cell.status == "ok" else status(cell.status)


def flaws(cell: Any) -> list[str]:
    """Why its time is less sure than others."""
    starved = [f"had {percent(cell.cpu_share)} of the CPU"] * is_starved(cell.cpu_share)
    return ["noisy"] * bool(cell.noisy) + starved


def listing(items: Iterable[str], joint: str = "and") -> str:
    *most, last = items
    return f"{', '.join(most)} {joint} {last}" if most else last


def model(name: str) -> str:
    """A user's own model goes by the name of its class."""
    return MODELS[name].title if name in MODELS else name


def layer(cell: Any) -> str:
    """Such as "GCN 64→64" or "GAT 64→8 heads of 8". A whole model has no one shape."""
    name = model(cell.model)
    if cell.model in MODELS and cell.task not in _WHOLE_MODELS:
        heads = f"{counted(cell.heads, 'head')} of " if MODELS[cell.model].heads else ""
        name += f" {count(cell.in_channels)}→{heads}{count(cell.out_channels)}"
    name += " on sparse features" * (cell.task == "epoch_sparse")
    return f"{name} ({_VARIANTS.get(cell.variant, cell.variant)})" if cell.variant else name


def graph(cell: Any) -> str:
    if pd.isna(cell.nodes):
        return cell.graph
    name = _FAMILIES.get(cell.family, cell.graph)
    return f"{name} with {counted(cell.nodes, 'node')} and {counted(cell.edges, 'edge')}"


def busy(cpu_shares: Sequence[float], total: int) -> str:
    """From the shares of the cells that had too little of the CPU."""
    return (
        f"The machine was busy: {count(len(cpu_shares))} of {counted(total, 'timing')} had on "
        f"average only {percent(sum(cpu_shares) / len(cpu_shares))} of the CPU."
    )


def run(machine: dict[str, Any]) -> str:
    """Which run a report shows."""
    code = f"commit {machine['commit'][:8]}" if machine["commit"] else "code that is in no commit"
    return (
        f"This is the {machine['preset']} run that began at {machine['started']} on "
        f"{machine['machine']}, with {code} and torch {machine['versions'].get('torch', MISSING)}."
    )


def setup(cell: Any) -> str:
    return f"{cell.machine} ({cell.device})"
