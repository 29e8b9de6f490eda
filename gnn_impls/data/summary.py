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
    is_repeat = np.diff(ordered, prepend=-1) == 0
    if symmetric and weight is not None:
        there, back = (weight[np.argsort(key)] for key in (forward, backward))
        symmetric = _same_weights(there, back, is_repeat)
    return {
        "nodes": nodes,
        "edges": graph.num_edges,
        "density": graph.density,
        "in_degree": _spread(in_degree),
        "out_degree": _spread(out_degree),
        "self_loops": int((source == target).sum()),
        "repeats": int(is_repeat.sum()),
        "isolated_nodes": int(((in_degree == 0) & (out_degree == 0)).sum()),
        "weights": None if weight is None or weight.size == 0 else _weight_facts(weight),
        "symmetric": symmetric,
    }


def _same_weights(there: np.ndarray, back: np.ndarray, is_repeat: np.ndarray) -> bool:
    """Both are in the order of their edges, but in any order within a repeated edge."""
    edge = np.cumsum(~is_repeat)
    in_doubt = np.isin(edge, edge[there != back], kind="table")
    if (in_doubt & ~is_repeat & ~np.roll(is_repeat, -1)).any():  # an edge that is listed once
        return False
    # Sorting one integer per listing is many times quicker than numpy.lexsort.
    values, ranks = np.unique([there[in_doubt], back[in_doubt]], return_inverse=True)
    keys = np.sort(edge[in_doubt] * len(values) + ranks.reshape(2, -1))
    return np.array_equal(*keys)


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
