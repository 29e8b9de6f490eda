"""The facts about a graph that `gnn-bench info` shows."""

from typing import Any

import numpy as np

from gnn_impls.graph import Graph


def summarise(graph: Graph) -> dict[str, Any]:
    """Counts and spreads, ready for JSON.

    Degrees count listed edges and ignore weights. `repeats` counts the listings of an edge after
    its first. An isolated node has no edge, not even a loop. A graph is symmetric if reversing
    every edge gives the same edges, as often and with the same weights.
    """
    nodes = graph.num_nodes
    source, target = graph.edge_index.cpu().numpy()
    weight = (
        None if graph.edge_weight is None else graph.edge_weight.detach().cpu().double().numpy()
    )
    in_degree = np.bincount(target, minlength=nodes)
    out_degree = np.bincount(source, minlength=nodes)
    forward, backward = source * nodes + target, target * nodes + source
    ordered = np.sort(forward)
    symmetric = np.array_equal(in_degree, out_degree) and np.array_equal(ordered, np.sort(backward))
    repeats = int((ordered[1:] == ordered[:-1]).sum())
    if symmetric and weight is not None:
        there, back = (_by_edge(weight, key, repeats > 0) for key in (forward, backward))
        symmetric = np.array_equal(there, back)
    return {
        "nodes": nodes,
        "edges": graph.num_edges,
        "density": graph.density,
        "in_degree": _spread(in_degree),
        "out_degree": _spread(out_degree),
        "self_loops": int((source == target).sum()),
        "repeats": repeats,
        "isolated_nodes": int(((in_degree == 0) & (out_degree == 0)).sum()),
        "weights": None if weight is None or weight.size == 0 else _weight_facts(weight),
        "symmetric": symmetric,
    }


def _by_edge(weight: np.ndarray, key: np.ndarray, repeated: bool) -> np.ndarray:
    """Weights in the order of their edges, and rising within a repeated edge."""
    return weight[np.lexsort((weight, key)) if repeated else np.argsort(key)]


def _spread(degree: np.ndarray) -> dict[str, float]:
    if degree.size == 0:
        degree = np.zeros(1, dtype=int)
    return {
        "min": int(degree.min()),
        "median": float(np.median(degree)),
        "mean": float(degree.mean()),
        "max": int(degree.max()),
    }


def _weight_facts(weight: np.ndarray) -> dict[str, float]:
    return {
        "min": float(weight.min()),
        "max": float(weight.max()),
        "zero": int((weight == 0).sum()),
        "negative": int((weight < 0).sum()),
    }
