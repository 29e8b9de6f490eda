"""Load, before workers are forked, what each of them would otherwise load anew.

Nothing here may compute: a process that has started threads or a GPU cannot be forked.
"""

from collections.abc import Iterable
from functools import cache

import torch
import torch.utils.serialization.config  # which the first `torch.load` imports

from gnn_impls.backends import registry
from gnn_impls.suite import contenders
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.operators import find_operator


def preload(cells: Iterable[Cell]) -> None:
    for cell in cells:
        if cell.task != "model" and cell.model in MODELS:
            _load_model(cell.model)
        if cell.device == "cpu":
            _load_backend("fused_cpu" if cell.backend in ("auto", "floor") else cell.backend)


@cache
def _load_model(model: str) -> None:
    """PyG generates code for each class of layer when it builds the first."""
    operator = find_operator(model)
    operator.twin(operator.build(1, 1), prepared=True)


@cache
def _load_backend(name: str) -> None:
    if name in registry.BUILT_IN and contenders.find(name).applies("layer", "cpu"):
        registry.why_unavailable(name, torch.device("cpu"))  # imports what it runs on
