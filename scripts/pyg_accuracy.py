"""Train the papers' networks as `gnn-bench train` does, but on PyG's layers and torch's dropout.

It shows whether a gap to a paper's accuracy comes from the recipe or from our layers.
"""

import argparse
import statistics

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn

from gnn_impls import models
from gnn_impls.graph import Graph
from gnn_impls.training import load_task, train
from gnn_impls.training.recipes import paper_setup


class PygNetwork(nn.Module):
    """PyG's layers, with the shapes and the initial weights of `network`."""

    def __init__(self, network: models.Network) -> None:
        super().__init__()
        self.activation, self.dropout = network.activation, network.dropout
        self.convs = nn.ModuleList(map(_twin, network.convs))
        self.load_state_dict(network.state_dict())

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        values = F.dropout(x.values(), self.dropout, self.training)
        x = torch.sparse_coo_tensor(x.indices(), values, x.shape, check_invariants=False)
        x = self.activation(self.convs[0](x, graph.edge_index))
        x = self.convs[1](F.dropout(x, self.dropout, self.training), graph.edge_index)
        return F.log_softmax(x, dim=-1)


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
