"""Train PyG's GraphSAGE on sampled neighbourhoods, as it is and after `accelerate`.

python examples/accelerate_sage.py
"""

import copy
import statistics
import time

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GraphSAGE

from gnn_impls import Graph, accelerate
from gnn_impls.data.sampling import neighbourhoods

NODES, FEATURES, CLASSES = 100_000, 128, 40


def step(model: nn.Module, optimiser: torch.optim.Optimizer, *batch: Tensor) -> tuple[float, float]:
    """One training step. Returns its loss and its time."""
    x, edge_index, labels = batch
    start = time.perf_counter()
    optimiser.zero_grad()
    loss = F.cross_entropy(model(x, edge_index)[: len(labels)], labels)
    loss.backward()
    optimiser.step()
    return loss.item(), time.perf_counter() - start


def main(nodes: int = NODES, batch_size: int = 512, steps: int = 12) -> None:
    torch.manual_seed(0)
    graph = Graph.from_edge_index(torch.randint(nodes, (2, 20 * nodes)), nodes)
    x, labels = torch.randn(nodes, FEATURES), torch.randint(CLASSES, (nodes,))

    plain = GraphSAGE(FEATURES, 128, 2, CLASSES)
    fast = accelerate(copy.deepcopy(plain), verbose=True)  # the one line that changes

    # The two take turns on the same batches, so that a busy moment slows both alike.
    pairs = [(model, torch.optim.SGD(model.parameters(), lr=0.1)) for model in (plain, fast)]
    gains = []
    for ids, edges, seeds in neighbourhoods(
        graph, torch.arange(steps * batch_size), batch_size, [15, 10]
    ):
        batch = x[ids], edges, labels[ids[:seeds]]
        (loss, seconds), (fast_loss, fast_seconds) = (step(*pair, *batch) for pair in pairs)
        gains.append(seconds / fast_seconds)

    print(f"Last loss: {loss:.4f} with PyG, {fast_loss:.4f} accelerated")
    print(f"A training step is {statistics.median(gains[1:]):.1f} times as fast")


if __name__ == "__main__":
    main()
