"""Which back end for a user's whole model?"""

import hashlib
import io
import pickle
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import pandas as pd
import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from gnn_impls.graph import Graph
from gnn_impls.suite import contenders
from gnn_impls.suite.cells import Cell, Limits, Shape, default_shape
from gnn_impls.suite.compare import Names, Paths, limits_of, plan_of, results_of, selection_of
from gnn_impls.suite.jobs.model import Call, ModelJob, tensors_in
from gnn_impls.suite.plan.predict import Prediction, predict
from gnn_impls.suite.plan.presets import Sweep

AS_IT_CAME = "pyg"
_UNSENDABLE = "the model and its inputs cannot be sent to a worker's process"


def compare_model(
    model: nn.Module,
    *inputs: Any,
    backends: Names = None,
    modes: Names = None,
    kwargs: Mapping[str, Any] | None = None,
    threads: int | None = None,
    max_seconds: float = Limits.call_seconds,
    plugins: Paths = (),
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Check and time `model(*inputs, **kwargs)` as it came, and accelerated on each back end.

    Returns the table of `compare`, in which the model as it came is the row `pyg`. It runs on the
    model's own device and dtype, on copies, so the model and the random state stay as they are.
    """
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be a torch.nn.Module, got a {type(model).__name__}")
    call = Call(model, inputs, dict(kwargs or {}))
    sent = _SentModel.of(call)
    floats = [
        each for each in tensors_in([*model.parameters(), inputs]) if each.is_floating_point()
    ]
    typical = floats[0] if floats else torch.empty(0)
    dtype = str(typical.dtype).removeprefix("torch.")
    selection = selection_of(backends, None, modes, typical.device.type, threads, dtype)
    if selection.backends:
        selection = replace(selection, backends=[*selection.backends, AS_IT_CAME])
    sweep = Sweep(
        "custom", (sent.name,), task="model", shapes=(Shape(type(model).__name__, 0, 0, 0),)
    )
    plan = plan_of(sweep, selection, limits_of(max_seconds), plugins)
    # PyG's other paths need other inputs, which only the model's author can give.
    others = {cell.backend for cell in plan.cells if cell.group == "peer"} - {AS_IT_CAME}
    if wanted := others.intersection(selection.backends or ()):
        raise ValueError(f"{min(wanted)!r} does not apply to a whole model, which runs as it came")
    cells = [cell for cell in plan.cells if cell.backend not in others]
    originals = frozenset(cell for cell in cells if cell.backend == AS_IT_CAME)
    results = results_of(replace(plan, cells=cells, always_timed=originals), sent, out)
    if (unsent := results.reason[results.reason.str.contains(_UNSENDABLE)]).any():
        raise ValueError(unsent.iloc[0].removeprefix("ValueError: "))
    return results


@dataclass(frozen=True)
class _SentModel:
    """A model and its inputs, as bytes. Classes that no file holds travel with them."""

    pickled: bytes
    graph: Graph | None  # the largest `edge_index` among the inputs
    has_attention: bool
    script: str  # the user's program, as a module's name
    name: str = "inputs"

    @classmethod
    def of(cls, call: Call) -> "_SentModel":
        layers = [each for each in call.model.modules() if isinstance(each, MessagePassing)]
        if not layers:
            raise ValueError(f"{type(call.model).__name__} holds no message-passing layer")
        has_attention = any(hasattr(layer, "heads") for layer in layers)
        script = Path(getattr(sys.modules["__main__"], "__file__", "__main__")).stem
        return cls(_pickled(call), _largest_graph(call), has_attention, script)

    def facts(self) -> dict[str, Any]:
        sizes = {}
        if self.graph is not None:
            graph = self.graph
            sizes = {"nodes": graph.num_nodes, "edges": graph.num_edges, "density": graph.density}
        return {"family": "model", **sizes}

    def fingerprint(self) -> str:
        return hashlib.sha256(self.pickled).hexdigest()

    def refusal(self, cell: Cell) -> str | None:
        if cell.backend == AS_IT_CAME:
            return None
        return contenders.find(cell.backend).refusal(self._one_layer(cell))

    def predict(self, cell: Cell) -> Prediction | None:
        """A dense method's cost lies in its matrix, so one layer shows whether it is hopeless."""
        if self.graph is None or cell.group not in ("tutorial", "dense"):
            return None
        return predict(self._one_layer(cell), self.graph)

    def new_job(self, cell: Cell, shared: Path | None) -> ModelJob:
        # PyG's Sequential imports the file that built it, which would run the program again.
        sys.modules.setdefault(self.script, sys.modules["__main__"])
        try:
            call = pickle.loads(self.pickled)
        except Exception as error:
            raise ValueError(f"{_UNSENDABLE}: {error}") from error
        return ModelJob(cell, call, None if cell.backend == AS_IT_CAME else cell.backend)

    def _one_layer(self, cell: Cell) -> Cell:
        shape = default_shape("gat" if self.has_attention else "gcn")
        return replace(cell, task="layer", **asdict(shape))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, torch.fx.GraphModule):
            return super().reducer_override(obj)
        # torch would trace it anew on loading, which breaks a model that `to_hetero` made.
        plain = type(type(obj).__name__, (nn.Module,), {"forward": type(obj).forward})
        return plain, (), {k: v for k, v in vars(obj).items() if not isinstance(v, torch.fx.Graph)}


def _pickled(call: Call) -> bytes:
    # PyG generates a layer's `propagate` into a temporary module, which no worker could import.
    temporary = Path(tempfile.gettempdir())
    with ExitStack() as registered:
        for module in list(sys.modules.values()):
            file = getattr(getattr(module, "__spec__", None), "origin", None)
            if isinstance(file, str) and Path(file).parent == temporary:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(buffer := io.BytesIO()).dump(call)
        except Exception as error:  # an object's own way of pickling may raise anything
            raise ValueError(f"{_UNSENDABLE}: {error}") from error
    return buffer.getvalue()


def _largest_graph(call: Call) -> Graph | None:
    graphs = [each for each in call.inputs if isinstance(each, Graph)]
    for tensor in tensors_in([call.inputs, call.kwargs]):
        is_index = tensor.dtype == torch.int64 and tensor.layout == torch.strided
        if is_index and tensor.dim() == 2 and len(tensor) == 2 and (tensor >= 0).all():
            graphs.append(Graph.from_edge_index(tensor.cpu()))
    return max(graphs, key=lambda graph: graph.num_edges, default=None)
