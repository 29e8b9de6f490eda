"""Trace a model, check the result in ONNX Runtime, and write it."""

import copy
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch_geometric.nn import Linear, MessagePassing

from gnn_impls.export.forms import DenseForm, EdgeListForm, Form, Traceable, is_bare
from gnn_impls.layers import set_backend

OPSET = 18  # the first whose scatter can take a maximum
_FORMS: dict[str, type[Form]] = {"edge_list": EdgeListForm, "dense": DenseForm}
_AXES = {
    "x": {0: "nodes"},
    "edge_index": {1: "edges"},
    "edge_weight": {0: "edges"},
    "adj": {0: "nodes", 1: "nodes"},
}
_TOLERANCE = 1e-4  # of the largest output


def export_onnx(
    model: nn.Module,
    path: str | os.PathLike[str],
    form: Literal["edge_list", "dense"] = "edge_list",
    *,
    weighted: bool = False,
    in_channels: int | None = None,
) -> None:
    """Write `model(x, graph)`, in eval mode and float32, for any number of nodes and edges.

    The inputs are `x` [N, F] and `edge_index` [2, E], then `edge_weight` [E] if `weighted`. The
    dense form takes `x` and `adj` [N, N], read as `Graph.from_dense` reads it. The output is `out`.
    `in_channels` defaults to the input width of the model's first linear map.
    """
    if form not in _FORMS:
        raise ValueError(f"form must be 'edge_list' or 'dense', got {form!r}")
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be a torch.nn.Module, got a {type(model).__name__}")
    if any(map(is_lazy, model.parameters())):
        raise ValueError("the model has lazy parameters and no weights yet: call it once first")
    for package in ("onnx", "onnxscript", "onnxruntime"):
        require(package)
    model = set_backend(copy.deepcopy(model), "edge_list").to("cpu", torch.float32).eval()
    _switch_off_caches(model)
    if in_channels is None:
        in_channels = _input_width(model)
    names = ["x", "adj"] if form == "dense" else ["x", "edge_index", *["edge_weight"] * weighted]

    probe = _sample(names, in_channels, nodes=23, edges=61)
    expected = _call(model, _FORMS[form], *probe.values())
    try:
        data = _trace(model, _FORMS[form], _sample(names, in_channels, nodes=11, edges=17))
        _check(data, probe, expected)
    except Exception as error:  # torch's exporter and ONNX Runtime each raise their own kinds
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ValueError(f"{type(model).__name__} cannot be exported: {cause}") from error
    Path(path).write_bytes(data)


def require(package: str) -> ModuleType:
    """Import a package of the `onnx` extra, or say how to install it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise ValueError(
            f"this needs {package}, which failed to import ({error}). Install the onnx extra: "
            'pip install ".[onnx]" in a checkout of gnn-impls'
        ) from error


def _input_width(model: nn.Module) -> int:
    for module in model.modules():
        if isinstance(module, Linear | nn.Linear):
            return module.weight.shape[1]
    raise ValueError(
        f"{type(model).__name__} has no linear map to read the width of x from: pass in_channels"
    )


def _switch_off_caches(model: nn.Module) -> None:
    """A PyG layer with `cached=True` would put the first graph that it saw into the file."""
    for layer in model.modules():
        if isinstance(layer, MessagePassing) and hasattr(layer, "cached"):
            kept = [name for name in vars(layer) if name.startswith("_cached_")]
            layer.__dict__.update(dict.fromkeys(kept), cached=False)


def _sample(names: list[str], width: int, nodes: int, edges: int) -> dict[str, Tensor]:
    """Inputs with a self-loop, a repeated edge and an isolated node."""
    generator = torch.Generator().manual_seed(0)
    index = torch.randint(nodes - 1, (2, edges), generator=generator)
    index[:, 0], index[:, 1] = 0, index[:, 2]
    weight = torch.rand(edges, generator=generator) + 0.5
    inputs = {
        "x": torch.randn(nodes, width, generator=generator),
        "edge_index": index,
        "edge_weight": weight,
        "adj": torch.zeros(nodes, nodes).index_put(tuple(index), weight, accumulate=True),
    }
    return {name: inputs[name] for name in names}


@torch.no_grad()
def _call(model: nn.Module, form: type[Form], x: Tensor, *graph: Tensor) -> Tensor:
    name = type(model).__name__
    try:
        out = model(x, graph[0] if is_bare(form, graph) else form(*graph).to_graph(len(x)))
    except Exception as error:  # the user's own code runs here
        raise ValueError(
            f"{name} cannot be exported: it must run as model(x, graph) with in_channels="
            f"{x.shape[1]} features, but raised {type(error).__name__}: {error}"
        ) from error
    if not isinstance(out, Tensor):
        raise ValueError(f"{name} cannot be exported: it must return one tensor")
    if not out.isfinite().all():
        raise ValueError(f"{name} cannot be exported: its output is not finite")
    return out


def _trace(model: nn.Module, form: type[Form], inputs: dict[str, Tensor]) -> bytes:
    x, *graph = inputs.values()
    x_axes, *graph_axes = (_AXES[name] for name in inputs)
    with _quiet_exporter():
        program: Any = torch.onnx.export(
            Traceable(model, form).eval(),
            (x, tuple(graph)),
            input_names=list(inputs),
            output_names=["out"],
            dynamic_shapes=(x_axes, tuple(graph_axes)),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    # The metadata holds stack traces, with this machine's paths.
    require("onnx_ir.passes.common").ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto.SerializeToString()


def _check(data: bytes, inputs: dict[str, Tensor], expected: Tensor) -> None:
    """Tracing can freeze a size or a branch without a word, so try a graph it has not seen."""
    session = require("onnxruntime").InferenceSession(data, providers=["CPUExecutionProvider"])
    (out,) = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    allowed = _TOLERANCE * expected.abs().max()
    if out.shape != expected.shape or not ((torch.tensor(out) - expected).abs() <= allowed).all():
        raise ValueError("ONNX Runtime's output differs from the model's on a test graph")


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter warns about its own internals and about packages that we do not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
