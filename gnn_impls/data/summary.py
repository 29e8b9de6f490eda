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
    pairs = np.sort(source * nodes + target)
    symmetric = np.array_equal(in_degree, out_degree) and _is_symmetric(
        source, target, weight, nodes
    )
    return {
        "nodes": nodes,
        "edges": graph.num_edges,
        "density": graph.density,
        "in_degree": _spread(in_degree),
        "out_degree": _spread(out_degree),
        "self_loops": int((source == target).sum()),
        "repeats": int((pairs[1:] == pairs[:-1]).sum()),
        "isolated_nodes": int(((in_degree == 0) & (out_degree == 0)).sum()),
        "weights": None if weight is None or weight.size == 0 else _weight_facts(weight),
        "symmetric": symmetric,
    }


def _is_symmetric(
    source: np.ndarray, target: np.ndarray, weight: np.ndarray | None, nodes: int
) -> bool:
    """Whether the edges that run to a higher node mirror those that run to a lower one."""
    up, down = np.flatnonzero(source < target), np.flatnonzero(source > target)
    there, back = source[up] * nodes + target[up], target[down] * nodes + source[down]
    ordered = np.sort(there)
    if not np.array_equal(ordered, np.sort(back)):
        return False
    return weight is None or _same_weights(
        weight[up][np.argsort(there)],
        weight[down][np.argsort(back)],
        np.diff(ordered, prepend=-1) == 0,
    )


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
