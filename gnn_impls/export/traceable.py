"""A copy of a model whose layers aggregate over a `Form`, so that torch can trace them."""

import copy
from typing import Any

from torch import Tensor, nn

from gnn_impls.aggregations import Aggregation
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.export.forms import DenseForm, EdgeListForm, Form
from gnn_impls.layers.road import TwoRoads


class Traceable(nn.Module):
    def __init__(self, model: nn.Module, form: type[Form]) -> None:
        super().__init__()
        self.model, self.form = copy.deepcopy(model), form
        for layer in self.model.modules():
            if isinstance(layer, TwoRoads):
                layer.__dict__.update(_links=_links, _aggregate=_aggregate)

    def forward(self, x: Tensor, graph: tuple[Tensor, ...]) -> Tensor:
        return self.model(x, graph[0] if is_bare(self.form, graph) else self.form(*graph))


def is_bare(form: type[Form], graph: tuple[Tensor, ...]) -> bool:
    """A lone `edge_index` reaches the model as a tensor, which its own code may then rework."""
    return form is EdgeListForm and len(graph) == 1


def _links(value: Any, x_source: Tensor, x_target: Tensor | None, size: Any = None) -> Links:
    if not isinstance(value, Tensor | EdgeListForm | DenseForm):
        raise ValueError("each layer must get the graph that the model was called with")
    nodes = x_source.shape[0]
    if x_source.dim() != 2 or (x_target is not None and x_target.shape[0] != nodes):
        raise ValueError("a layer has a batch or bipartite input")
    return Links(value, nodes, nodes)


def _aggregate(links: Links, request: Request, aggregation: Aggregation) -> Tensor:
    form = links.value
    if isinstance(form, Tensor):
        form = EdgeListForm(form, links.weight)
    has_features = any(getattr(aggregation, name) is not None for name in aggregation.edge_operands)
    if has_features and (request.self_loops or isinstance(form, DenseForm)):
        raise ValueError("a layer has edge features")
    return aggregation.formula(form.pairs(links.sources, request))
