"""Load, before workers are forked, what each of them would otherwise load anew."""

import gc

from gnn_impls.suite.plan.cells import Cell


def preload(cells: list[Cell]) -> None:
    import torch_geometric.nn  # noqa: F401

    gc.freeze()  # a worker's collector would otherwise copy every page that it shares
