"""Neighbourhoods sampled as in GraphSAGE, in plain torch: PyG's loaders need pyg-lib."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Graph


class Neighbourhood(NamedTuple):
    nodes: Tensor  # [N] their ids in the whole graph: the seeds, then each hop's new nodes
    edge_index: Tensor  # [2, E] positions in `nodes`, sorted by target
    num_seeds: int


def neighbourhoods(
    graph: Graph, seeds: Tensor, batch_size: int, fan_outs: Sequence[int], seed: int = 0
) -> Iterator[Neighbourhood]:
    """Shuffle the distinct nodes `seeds` into batches, and sample around each, on the CPU.

    In hop k, each node that the last hop added keeps up to `fan_outs[k]` of its incoming edges.

    >>> star = Graph.from_edge_index(torch.tensor([[1, 2, 3], [0, 0, 0]]))
    >>> next(neighbourhoods(star, torch.tensor([0]), 1, [2])).edge_index
    tensor([[1, 2],
            [0, 0]])
    """
    generator = torch.Generator().manual_seed(seed)
    offsets, sources, _ = graph.to("cpu")._edges.by_target()
    for batch in seeds.cpu()[torch.randperm(len(seeds), generator=generator)].split(batch_size):
        position = torch.full((graph.num_nodes,), -1)
        position[batch] = torch.arange(len(batch))
        nodes, frontier, edges = batch, batch, []
        for fan_out in fan_outs:
            row, rank = _choose(offsets[frontier + 1] - offsets[frontier], fan_out, generator)
            target = frontier[row]
            source = sources[offsets[target] + rank]
            frontier = source[position[source] < 0].unique()
            position[frontier] = len(nodes) + torch.arange(len(frontier))
            nodes = torch.cat([nodes, frontier])
            edges.append(position[torch.stack([source, target])])
        yield Neighbourhood(nodes, torch.cat(edges, dim=1), len(batch))


def _choose(degrees: Tensor, most: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Up to `most` distinct numbers below each degree, by Floyd's method: (row, number) pairs."""
    chosen = torch.empty(len(degrees), most, dtype=torch.int64)
    for turn in range(most):
        top = degrees - most + turn  # negative in the turns that a small degree sits out
        share = torch.rand(len(degrees), dtype=torch.float64, generator=generator)
        drawn = (share * (top + 1)).long()
        is_taken = (chosen[:, :turn] == drawn[:, None]).any(1)
        chosen[:, turn] = torch.where(is_taken | (top < 0), top, drawn)
    return (chosen >= 0).nonzero()[:, 0], chosen[chosen >= 0]
