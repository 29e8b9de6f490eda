"""Which parts of a whole model take a call's time."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn
from torch.autograd.profiler import profile, record_function
from torch.autograd.profiler_util import FunctionEvent
from torch_geometric.nn import MessagePassing

from gnn_impls.suite.store.schema import PARTS

_SCOPES = {"graph": MessagePassing, "dropout": nn.Dropout}
_PRODUCTS = ("aten::mm", "aten::addmm")
_BACKWARD = "autograd::engine::evaluate_function"


def shares(model: nn.Module, call: Callable[[], object], repeats: int) -> dict[str, float]:
    """The table's columns for `PARTS`. A step of the backward counts where its forward did."""
    weights = {tuple(sorted(each.shape)) for each in model.parameters() if each.dim() == 2}
    with _scoped(model), profile(record_shapes=True) as profiler, record_function("other"):
        for _ in range(repeats):
            call()
    seconds: Counter[str] = Counter()
    by_number: dict[int, str] = {}

    def count(event: FunctionEvent, part: str) -> None:
        if event.name.startswith(_BACKWARD):
            part = by_number.get(event.sequence_nr, "other")
        elif event.name in _SCOPES:
            part = event.name
        elif "dropout" in event.name.lower():
            part = "dropout"
        elif event.name in _PRODUCTS and weights & _sides(event):
            part = "linear"
        if event.sequence_nr >= 0 and not event.fwd_thread:
            by_number[event.sequence_nr] = part
        seconds[part] += event.self_cpu_time_total
        for child in event.cpu_children:
            count(child, part)

    for event in profiler.function_events:
        if event.cpu_parent is None:
            count(event, "other")
    total = seconds.total() or math.nan
    return {column: seconds[column.removesuffix("_share")] / total for column in PARTS}


def _sides(product: FunctionEvent) -> set[tuple[int, ...]]:
    """A linear map's weight is a product's second factor, or in the backward its result."""
    shapes: Any = product.input_shapes or ()
    matrices = [shape for shape in shapes if len(shape) == 2]
    if len(matrices) < 2:
        return set()
    first = product.name == "aten::addmm" and len(matrices) > 2
    (rows, inner), (_, columns) = matrices[first : first + 2]
    return {tuple(sorted(pair)) for pair in [(inner, columns), (rows, columns)]}


@contextmanager
def _scoped(model: nn.Module) -> Iterator[None]:
    """Name the time inside each graph layer and dropout module."""
    opened: list[record_function] = []

    def leave(*_: object) -> None:
        opened.pop().__exit__(None, None, None)

    with ExitStack() as hooks:
        for module in model.modules():
            for name in (name for name, kind in _SCOPES.items() if isinstance(module, kind)):

                def enter(*_: object, name: str = name) -> None:
                    opened.append(record_function(name).__enter__())

                hooks.enter_context(module.register_forward_pre_hook(enter))
                hooks.enter_context(module.register_forward_hook(leave))
        yield
