"""Load, before workers are forked, what each of them would otherwise load anew.

Nothing here may compute: a process that has started threads or a GPU cannot be forked.
"""

import torch

from gnn_impls.backends.shared import registry
from gnn_impls.suite import contenders
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.operators import find_operator


def preload(cells: list[Cell]) -> None:
    for model in {cell.model for cell in cells if cell.task != "model"}:
        # PyG generates code for each class of layer when it builds the first.
        operator = find_operator(model)
        operator.twin(operator.build(1, 1), prepared=True)
    for name in {cell.backend for cell in cells if cell.device == "cpu"}:
        name = "fused_cpu" if name in ("auto", "floor") else name
        if name in registry.BUILT_IN and contenders.find(name).applies("layer", "cpu"):
            registry.why_unavailable(name, torch.device("cpu"))  # imports what it runs on
