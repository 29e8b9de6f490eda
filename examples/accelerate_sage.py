"""Train PyG's GraphSAGE on sampled neighbourhoods, as it is and with our two changes.

python examples/accelerate_sage.py
"""

import copy
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GraphSAGE

from gnn_impls import Graph, accelerate, first_rows
from gnn_impls.data.sampling import neighbourhoods

NODES, FEATURES, CLASSES = 100_000, 128, 40


def all_rows(model: nn.Module, x: Tensor, edge_index: Tensor, rows: int) -> Tensor:
    return model(x, edge_index)[:rows]


def step(
    predict: Callable[..., Tensor],
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    *batch: Tensor,
) -> tuple[float, float]:
    """One training step. Returns its loss and its time."""
    x, edge_index, labels = batch
    start = time.perf_counter()
    optimiser.zero_grad()
    loss = F.cross_entropy(predict(model, x, edge_index, len(labels)), labels)
    loss.backward()
    optimiser.step()
    return loss.item(), time.perf_counter() - start


def main(nodes: int = NODES, batch_size: int = 512, steps: int = 12) -> None:
    torch.manual_seed(0)
    graph = Graph.from_edge_index(torch.randint(nodes, (2, 20 * nodes)), nodes)
    x, labels = torch.randn(nodes, FEATURES), torch.randint(CLASSES, (nodes,))

    plain = GraphSAGE(FEATURES, 128, 2, CLASSES)
    fast = accelerate(copy.deepcopy(plain), verbose=True)
    ways = [(all_rows, plain), (first_rows, copy.deepcopy(plain)), (first_rows, fast)]

    # They take turns on the same batches, so that a busy moment slows all alike.
    runs = [(*way, torch.optim.SGD(way[1].parameters(), lr=0.1)) for way in ways]
    gains = []
    for ids, edges, seeds in neighbourhoods(
        graph, torch.arange(steps * batch_size), batch_size, [15, 10]
    ):
        batch = x[ids], edges, labels[ids[:seeds]]
        losses, seconds = zip(*(step(*run, *batch) for run in runs), strict=True)
        gains.append([seconds[0] / each for each in seconds[1:]])

    print(f"Last loss: {losses[0]:.4f} with PyG, {losses[2]:.4f} with first_rows and accelerate")
    alone, both = map(statistics.median, zip(*gains[1:], strict=True))
    print(f"A training step is {both:.1f} times as fast, and {alone:.1f} with first_rows alone")


if __name__ == "__main__":
    main()
