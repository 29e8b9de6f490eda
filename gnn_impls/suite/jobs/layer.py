"""One whole layer, linear map included."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.data.generators import uniform
from gnn_impls.graph import Graph
from gnn_impls.graph.cache import tensor_bytes
from gnn_impls.suite.contenders.base import Form
from gnn_impls.suite.equivalence.errors import Check
from gnn_impls.suite.jobs.checked import CheckedJob, LayerCall
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.reference import Inputs

SOURCES_PER_TARGET = 4  # in the bipartite variant
EDGE_FEATURES = 8
MIRRORED_EDGES = 100_000  # from here on, a second reference would take noticeable time


class LayerJob(CheckedJob):
    """On a prepared graph."""

    def prepare(self) -> None:
        self.layer = self.new_layer(**self._options())
        self.module = self.contender.adopt(self.operator, self.layer, prepared=True)
        self.contender.compile(self.module)
        self.inputs, self.graph = self._inputs(self.graph)
        self.x, upstream = self.inputs.features, self.upstream(self.inputs.size[1])
        self.calls = [LayerCall(self.layer, self.module, self.inputs, self._forward, upstream)]
        self.facts["prepare_seconds"] = self._prepare_graph()
        self.mirrors = self.graph.num_edges >= MIRRORED_EDGES and self._looks_new_in_a_mirror()

    def call(self) -> object:
        return self.calls[0]()

    def check(self) -> Check:
        check = super().check()
        held = tensor_bytes(self.form.layout)  # only now, since a call may have added to it
        is_unseen = not held and self.contender.group == "plugin"  # such as a handle from C
        self.facts["layout_bytes"] = None if is_unseen else held
        return check

    def _forward(self) -> Tensor:
        return self.module(self.x, *self.form.arguments)

    def _prepare_graph(self) -> float:
        """The seconds that it takes, after a rehearsal, so that loading code is not counted."""
        inputs, forms = self.inputs, {}
        if self.contender.is_lazy:
            copy = Graph.from_edge_index(inputs.edge_index, inputs.size, inputs.edge_weight)
            self.keep_fastest(self._forms(inputs, copy), self._use)
            self.call()
        else:
            self._forms(*self._inputs(uniform(16, 16).to(self.device)))
        seconds = self.seconds(lambda: forms.update(self._forms(inputs, self.graph)))
        self.keep_fastest(forms, self._use)
        if len(forms) > 1:
            fastest = self.form
            self.facts["least_bytes"] = min(map(self._needed_bytes, forms.values()))
            self._use(fastest)
        if self.contender.is_lazy:
            seconds += max(self.seconds(self.call) - self.seconds(self.call), 0)
        return seconds

    def _needed_bytes(self, form: Form) -> int:
        self._use(form)
        return self.peak_bytes() + tensor_bytes(form.layout)

    def _looks_new_in_a_mirror(self) -> bool:
        """One channel or head is its own mirror image, and a peer keeps its own edge features."""
        sizes = self.cell.in_channels, self.cell.out_channels, getattr(self.layer, "heads", 2)
        return min(sizes) > 1 and self.inputs.edge_attr is None

    def _options(self) -> dict[str, Any]:
        return {}

    def _inputs(self, graph: Graph) -> tuple[Inputs, Graph]:
        return Inputs(self.features(graph.num_nodes), graph.edge_index, graph.edge_weight), graph

    def _forms(self, inputs: Inputs, graph: Graph) -> dict[str, Form]:
        return self.contender.forms(self.operator, self.layer, inputs, graph)

    def _use(self, form: Form) -> None:
        self.form = form


class EdgeIndexJob(LayerJob):
    """Called again and again with the same bare `edge_index`."""

    def prepare(self) -> None:
        super().prepare()
        if self.form.arguments[0] is self.graph:
            index, weight = self.inputs.edge_index, self.inputs.edge_weight
            self._use(Form((index,) if weight is None else (index, weight), self.form.layout))


class BipartiteJob(LayerJob):
    """Like a sampled block: the same edges, into fewer targets with features of their own."""

    @classmethod
    def serves(cls, model: str) -> bool:
        return find_operator(model).takes_bipartite

    def _options(self) -> dict[str, Any]:
        return dict(self.operator.prepared)  # a loop would join two unrelated nodes

    def _inputs(self, graph: Graph) -> tuple[Inputs, Graph]:
        source, target = graph.edge_index
        edge_index = torch.stack([source, target // SOURCES_PER_TARGET])
        size = graph.num_nodes, -(-graph.num_nodes // SOURCES_PER_TARGET)
        x, x_target = map(self.features, size)
        inputs = Inputs(x, edge_index, x_target=x_target, targets=size[1])
        return inputs, Graph.from_edge_index(edge_index, size)


class EdgeFeaturesJob(LayerJob):
    """The features are data: their map gets a gradient, and they do not."""

    @classmethod
    def serves(cls, model: str) -> bool:
        return find_operator(model).takes_edge_features

    def _options(self) -> dict[str, Any]:
        return {"edge_dim": EDGE_FEATURES}

    def _inputs(self, graph: Graph) -> tuple[Inputs, Graph]:
        edge_attr = self.random(graph.num_edges, EDGE_FEATURES)
        return super()._inputs(graph)[0]._replace(edge_attr=edge_attr), graph
