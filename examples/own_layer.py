"""Check a GAT as tutorials write it, race it, and replace it.

Run it with `python examples/own_layer.py`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import gnn_impls


class MyGAT(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.W = nn.Linear(inputs, outputs, bias=False)
        self.a = nn.Linear(2 * outputs, 1, bias=False)

    def forward(self, x: Tensor, adj: Tensor) -> Tensor:
        h, n = self.W(x), len(x)
        pairs = torch.cat([h.repeat_interleave(n, dim=0), h.repeat(n, 1)], dim=1)
        scores = F.leaky_relu(self.a(pairs).view(n, n), 0.2)
        scores = scores.masked_fill(adj + torch.eye(n) == 0, -9e15)
        return F.elu(scores.softmax(dim=1) @ h)


def main(nodes: int = 1000) -> None:
    layer, x = MyGAT(16, 8), torch.randn(nodes, 16)
    adj = (torch.rand(nodes, nodes) < 5 / nodes).float()
    graph = gnn_impls.Graph.from_dense(adj, rows="target")

    verdict = gnn_impls.check(layer)
    print(verdict, end="\n\n")

    backends = ["coo", "edge_list", "auto", "pyg"]
    table = gnn_impls.compare(graph, layers={"mine": layer}, backends=backends, modes="training")
    print(table[["backend", "seconds", "speedup", "peak_bytes"]], end="\n\n")

    ours = verdict.copy_weights(gnn_impls.GATConv(16, 8, bias=False))
    gap = (F.elu(ours(x, graph)) - layer(x, adj)).abs().max()
    print(f"The replacement's output differs by at most {gap:.1e}.")


if __name__ == "__main__":
    main()
