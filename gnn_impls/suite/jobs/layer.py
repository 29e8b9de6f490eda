"""One whole layer, linear map included."""

from torch import Tensor

from gnn_impls.data.generators import uniform
from gnn_impls.graph import Graph
from gnn_impls.suite.contenders.base import Form
from gnn_impls.suite.jobs.base import Check, Job, tensor_bytes


class LayerJob(Job):
    """On a prepared graph."""

    def prepare(self) -> None:
        cell = self.cell
        self.layer = self.new_layer()
        self.module = self.contender.adopt(self.operator, self.layer, prepared=True)
        self.contender.compile(self.module)
        self.x = self.random(self.graph.num_nodes, cell.in_channels).requires_grad_(self.training)
        self.wanted = [self.x, *self.module.parameters()]
        nodes = self.graph.num_nodes if self.training else 0
        self.upstream = self.random(nodes, cell.heads * cell.out_channels)

        self._forms(uniform(16, 16).to(self.device))  # so that loading code is not counted
        forms: dict[str, Form] = {}
        self.facts["prepare_seconds"] = self.seconds(lambda: forms.update(self._forms(self.graph)))
        self.keep_fastest(forms, self._use)
        self.facts["layout_bytes"] = tensor_bytes(self.form.layout)

    def forward(self) -> Tensor:
        return self.module(self.x, *self.form.arguments)

    def call(self) -> object:
        return self.step(self.forward, self.wanted, self.upstream)

    def check(self) -> Check:
        return self.check_layer(self.layer, self.module, self.forward, self.x, self.graph)

    def _forms(self, graph: Graph) -> dict[str, Form]:
        inputs = self.inputs_on(graph, self.x.new_empty(graph.num_nodes, 0))
        return self.contender.forms(self.operator, self.layer, inputs, graph)

    def _use(self, form: Form) -> None:
        self.form = form


class EdgeIndexJob(LayerJob):
    """Called again and again with the same bare `edge_index`."""

    def _use(self, form: Form) -> None:
        bare = [each.edge_index if each is self.graph else each for each in form.arguments]
        self.form = Form(tuple(bare), form.layout)
