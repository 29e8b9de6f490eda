"""Which back end for a user's whole model?"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from gnn_impls.graph import Graph
from gnn_impls.layers.accelerated import accelerate
from gnn_impls.layers.road import Road
from gnn_impls.suite import contenders
from gnn_impls.suite.cells import Cell, Limits, Shape, default_shape
from gnn_impls.suite.compare import (
    Names,
    Paths,
    files_of,
    limits_of,
    plan_of,
    results_of,
    say,
    selection_of,
)
from gnn_impls.suite.contenders.plugins import load_plugins
from gnn_impls.suite.copies import Parcel, copied, held_by, undisturbed
from gnn_impls.suite.jobs.model import NEW, Call, ModelJob, tensors_in
from gnn_impls.suite.plan.predict import Prediction, predict
from gnn_impls.suite.plan.presets import Sweep
from gnn_impls.suite.report import words
from gnn_impls.suite.report.text.own import whole_model

AS_IT_CAME = "pyg"
DEFAULT_BACKENDS = ("auto", "csr")
MOST_BATCHES = 8
_REUSED = (
    "Every call reused one graph, which was prepared only once. A model that gets a new graph in "
    "each call may gain less, or lose: pass batches= to time that."
)


def compare_model(
    model: nn.Module,
    *inputs: Any,
    batches: Iterable[tuple[Any, ...]] | None = None,
    backends: Names = None,
    modes: Names = None,
    kwargs: Mapping[str, Any] | None = None,
    threads: int | None = None,
    max_seconds: float = Limits.call_seconds,
    plugins: Paths = (),
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Check and time `model(*inputs, **kwargs)` as it came, and accelerated on `auto` and `csr`.

    It prints which layers are served, what is gained and where the time goes. It returns the
    table of `compare`, in which the model as it came is the row `pyg`. It runs on the model's own
    device and dtype, on copies, so the model and the random state stay as they are.

    With `inputs`, every call meets the same graph, which is prepared only once. For a model that
    is fed by a loader, pass `batches` instead: each item is a tuple of the model's arguments. The
    first eight come in turn, and each call gets its edges as a new tensor.
    """
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be a torch.nn.Module, got a {type(model).__name__}")
    calls = [Call(model, each, dict(kwargs or {})) for each in _arguments(inputs, batches)]
    sent = _SentModel.of(calls)
    floats = [
        each for each in (*model.parameters(), *calls[0].tensors()) if each.is_floating_point()
    ]
    typical = floats[0] if floats else torch.empty(0)
    dtype = str(typical.dtype).removeprefix("torch.")
    selection = selection_of(backends, None, modes, typical.device.type, threads, dtype)
    named = selection.backends or [*DEFAULT_BACKENDS, *load_plugins(files_of(plugins))]
    selection = replace(selection, backends=[*named, AS_IT_CAME])
    shapes, variant = (Shape(type(model).__name__, 0, 0, 0),), "" if batches is None else NEW
    sweep = Sweep("custom", (sent.name,), task="model", shapes=shapes, variant=variant)
    plan = plan_of(sweep, selection, limits_of(max_seconds), plugins)
    # PyG's other paths need other inputs, which only the model's author can give.
    others = {cell.backend for cell in plan.cells if cell.group == "peer"} - {AS_IT_CAME}
    if others:
        raise ValueError(f"{min(others)!r} does not apply to a whole model, which runs as it came")
    originals = frozenset(cell for cell in plan.cells if cell.backend == AS_IT_CAME)
    roads = _roads(calls, typical.device)
    if all(road.name == AS_IT_CAME for road in roads.values()):
        sent = replace(sent, is_served=False)
        say([f"No layer of {type(model).__name__} can be served, so it is timed only as it came."])
    say(_served(roads))
    new = f"Every call met a new graph, taken in turn from the {len(calls)} given."
    plan, caveat = replace(plan, always_timed=originals), _REUSED if batches is None else new
    return results_of(plan, sent, out, lambda results: [*whole_model(results), caveat])


def _arguments(inputs: tuple[Any, ...], batches: Iterable[Any] | None) -> list[tuple[Any, ...]]:
    """The model's arguments in each call."""
    if batches is None:
        return [inputs]
    if inputs:
        raise ValueError("pass the model's inputs or batches, not both")
    with undisturbed(torch.device("cpu")):  # a loader that shuffles draws random numbers
        first = list(islice(batches, MOST_BATCHES))
    if len(first) < 2:
        raise ValueError(f"batches must give at least two batches, but it gave {len(first)}")
    if others := [each for each in first if not isinstance(each, tuple | list)]:
        found = f"a {type(others[0]).__name__}"
        raise ValueError(
            f"batches must give tuples of the model's arguments, but it gave {found}. For a "
            "loader, write batches=((batch.x, batch.edge_index) for batch in loader)"
        )
    return [tuple(each) for each in first]


def _roads(calls: list[Call], device: torch.device) -> dict[str, Road]:
    """How each message-passing layer runs once it is accelerated, from calls of a copy."""
    with undisturbed(device), torch.no_grad():
        calls = copied(
            calls, [*held_by(calls[0].model), *tensors_in([call.tensors() for call in calls])]
        )
        model = accelerate(calls[0].model.eval())
        try:
            for call in calls:
                call.outputs()
        except Exception as error:  # the user's code may raise anything
            raise ValueError(f"the model raised {type(error).__name__}: {error}") from error
    unknown = Road(AS_IT_CAME, "no back end computes its messages, or it was not called")
    return {
        f"{name or 'model'} ({type(layer).__name__})": getattr(layer, "road", None) or unknown
        for name, layer in model.named_modules()
        if isinstance(layer, MessagePassing)
    }


def _served(roads: dict[str, Road]) -> list[str]:
    """A sentence for each way in which layers are computed."""
    sentences = []
    for road in dict.fromkeys(roads.values()):
        layers = words.listing(name for name, own in roads.items() if own == road)
        if road.name == AS_IT_CAME:
            sentences.append(f"PyG's own code runs {layers}, since {road.reason}.")
        else:
            sentences.append(f"{road.name} serves {layers}.")
    return sentences


@dataclass(frozen=True)
class _SentModel:
    calls: Parcel[list[Call]]
    graph: Graph | None  # the largest `edge_index` among the inputs
    has_attention: bool
    is_served: bool = True
    name: str = "inputs"

    @classmethod
    def of(cls, calls: list[Call]) -> "_SentModel":
        call = max(calls, key=Call.size)
        layers = [each for each in call.model.modules() if isinstance(each, MessagePassing)]
        if not layers:
            raise ValueError(
                f"{type(call.model).__name__} holds no message-passing layer of PyG's. For a layer "
                "in plain torch, use check(layer) and compare(graph, layers=...)"
            )
        has_attention = any(hasattr(layer, "heads") for layer in layers)
        return cls(Parcel(calls, "the model and its inputs"), _largest_graph(call), has_attention)

    def facts(self) -> dict[str, Any]:
        sizes = {}
        if self.graph is not None:
            graph = self.graph
            sizes = {"nodes": graph.num_nodes, "edges": graph.num_edges, "density": graph.density}
        return {"family": "model", **sizes}

    def fingerprint(self) -> str:
        return self.calls.fingerprint()

    def refusal(self, cell: Cell) -> str | None:
        if cell.backend == AS_IT_CAME:
            return None
        if not self.is_served:
            return "it can run none of the model's layers"
        return contenders.find(cell.backend).refusal(self._one_layer(cell))

    def predict(self, cell: Cell) -> Prediction | None:
        """A dense method's cost lies in its matrix, so one layer shows whether it is hopeless."""
        if self.graph is None or cell.group not in ("tutorial", "dense"):
            return None
        return predict(self._one_layer(cell), self.graph)

    def new_job(self, cell: Cell, shared: Path | None) -> ModelJob:
        return ModelJob(cell, self.calls.opened())

    def _one_layer(self, cell: Cell) -> Cell:
        shape = default_shape("gat" if self.has_attention else "gcn")
        return replace(cell, task="layer", **asdict(shape))


def _largest_graph(call: Call) -> Graph | None:
    graphs = [each for each in call.inputs if isinstance(each, Graph)]
    for tensor in call.tensors():
        is_index = tensor.dtype == torch.int64 and tensor.layout == torch.strided
        if is_index and tensor.dim() == 2 and len(tensor) == 2 and (tensor >= 0).all():
            graphs.append(Graph.from_edge_index(tensor.cpu()))
    return max(graphs, key=lambda graph: graph.num_edges, default=None)
