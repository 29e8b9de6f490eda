"""A small citation-like data set that a network can learn in a few epochs."""

import torch
from torch_geometric.data import Data

from gnn_impls import Graph
from gnn_impls.training import Task

FEATURES, CLASSES = 8, 2


def communities(nodes=24):
    generator = torch.Generator().manual_seed(0)
    y, split = torch.arange(nodes) % CLASSES, torch.arange(nodes) % 3
    x = (torch.rand(nodes, FEATURES, generator=generator) < 0.3).float()
    x[torch.arange(nodes), y] = 3
    linked = (y[:, None] == y) & (torch.rand(nodes, nodes, generator=generator) < 0.25)
    masks = {"train_mask": split == 0, "val_mask": split == 1, "test_mask": split == 2}
    return Data(x, linked.nonzero().T, y=y, **masks)


def community_task(dtype=torch.float32):
    data = communities()
    graph = Graph.from_edge_index(data.edge_index, data.num_nodes)
    return Task(data.x.to(dtype), graph, data.y, data.train_mask, data.val_mask, data.test_mask)
