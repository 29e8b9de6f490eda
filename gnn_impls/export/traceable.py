"""A copy of a model whose layers aggregate over a `Form`, so that torch can trace them."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gnn_impls.export.forms import DenseForm, EdgeListForm, Form
from gnn_impls.layers import GATConv, GCNConv


class Traceable(nn.Module):
    def __init__(self, model: nn.Module, form: type[Form]) -> None:
        super().__init__()
        self.model, self.form = copy.deepcopy(model), form
        for layer in self.model.modules():
            if isinstance(layer, GCNConv):
                layer.forward = partial(_gcn, layer)  # type: ignore[method-assign]
            elif isinstance(layer, GATConv):
                layer.forward = partial(_gat, layer)  # type: ignore[method-assign]

    def forward(self, x: Tensor, graph: tuple[Tensor, ...]) -> Tensor:
        return self.model(x, graph[0] if is_bare(self.form, graph) else self.form(*graph))


def is_bare(form: type[Form], graph: tuple[Tensor, ...]) -> bool:
    """A lone `edge_index` reaches the model as a tensor, which its own code may then rework."""
    return form is EdgeListForm and len(graph) == 1


def _gcn(layer: GCNConv, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
    form, loop_weight = _as_form(edge_index, edge_weight), layer._request().loop_weight
    out = form.gcn(layer.lin(x), layer.add_self_loops, loop_weight, layer.normalize)
    return out if layer.bias is None else out + layer.bias


def _gat(
    layer: GATConv,
    x: Tensor,
    edge_index: Any,
    edge_attr: None = None,
    size: Any = None,
    return_attention_weights: bool | None = None,
) -> Tensor:
    if return_attention_weights:
        raise ValueError("return_attention_weights is not supported")
    h = layer.lin(x).unflatten(1, (layer.heads, layer.out_channels))
    out = _as_form(edge_index).gat(h, layer.add_self_loops, layer._attention(torch.float32))
    out = out.flatten(1) if layer.concat else out.mean(dim=1)
    if layer.res is not None:
        out = out + layer.res(x)
    return out if layer.bias is None else out + layer.bias


def _as_form(graph: Any, weight: Tensor | None = None) -> Form:
    if isinstance(graph, Tensor):
        return EdgeListForm(graph, weight)
    if isinstance(graph, EdgeListForm | DenseForm) and weight is None:
        return graph
    raise ValueError("each layer must get the graph that the model was called with")
