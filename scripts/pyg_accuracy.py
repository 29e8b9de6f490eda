"""Train the papers' networks as `gnn-bench train` does, but on PyG's layers and torch's dropout.

It shows whether a gap to a paper's accuracy comes from the recipe or from our layers.
"""

import argparse
import statistics

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric.utils import add_remaining_self_loops

from gnn_impls import models
from gnn_impls.graph import Graph
from gnn_impls.training import load_task, train
from gnn_impls.training.recipes import paper_setup


class PygNetwork(nn.Module):
    """PyG's layers, with the shapes and the initial weights of `network`."""

    def __init__(self, network: models.Network) -> None:
        super().__init__()
        self.activation, self.dropout = network.activation, network.dropout
        self.dropout_per_head = network.dropout_per_head
        self.convs = nn.ModuleList(map(_twin, network.convs))
        self.load_state_dict(network.state_dict())

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        x = self.activation(self.layer(self.convs[0], x, graph.edge_index))
        return F.log_softmax(self.layer(self.convs[1], x, graph.edge_index), dim=-1)

    def layer(self, conv: pyg.MessagePassing, x: Tensor, edges: Tensor) -> Tensor:
        if not (self.training and self.dropout_per_head):
            return conv(self.drop(x), edges)
        h = torch.stack([self.drop(x) @ part.T for part in conv.lin.weight.chunk(conv.heads)], 1)
        edges = add_remaining_self_loops(edges, num_nodes=len(h))[0]
        scores = (h * conv.att_src).sum(-1), (h * conv.att_dst).sum(-1)
        alpha = conv.edge_updater(edges, alpha=scores, edge_attr=None)
        out = conv.propagate(edges, x=(self.drop(h), h), alpha=alpha)
        return (out.flatten(1) if conv.concat else out.mean(1)) + conv.bias

    def drop(self, x: Tensor) -> Tensor:
        if not x.is_sparse:
            return F.dropout(x, self.dropout, self.training)
        parts = x.indices(), self.drop(x.values()), x.shape
        return torch.sparse_coo_tensor(*parts, is_coalesced=True, check_invariants=False)


def _twin(layer: pyg.GCNConv | pyg.GATConv) -> nn.Module:
    widths = layer.in_channels, layer.out_channels
    if isinstance(layer, pyg.GCNConv):
        return pyg.GCNConv(*widths, cached=True)
    return pyg.GATConv(*widths, layer.heads, layer.concat, dropout=layer.dropout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--model", choices=["gcn", "gat"], default="gcn")
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    task, (build, recipe) = load_task(args.dataset), paper_setup(args.model, args.dataset)
    sizes = {"in_channels": task.x.shape[1], "out_channels": int(task.labels.max()) + 1}
    accuracies = []
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        accuracies.append(100 * train(PygNetwork(build(**sizes)), task, recipe).test_accuracy)
    spread = statistics.stdev(accuracies) if args.seeds > 1 else 0
    print(f"{args.dataset} {args.model}: {statistics.fmean(accuracies):.1f} ± {spread:.1f}")


if __name__ == "__main__":
    main()
