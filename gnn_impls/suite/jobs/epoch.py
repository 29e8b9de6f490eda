"""A whole model's training epoch: forward with dropout, loss, backward and an Adam step."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from gnn_impls.data.datasets import load_dataset
from gnn_impls.suite.contenders.base import Form
from gnn_impls.suite.jobs.base import Check, Job
from gnn_impls.training import Task
from gnn_impls.training.loop import training_step
from gnn_impls.training.recipes import paper_setup


class EpochJob(Job):
    """The paper's model and recipe, as `gnn-bench train` runs them."""

    def prepare(self) -> None:
        data = load_dataset(self.cell.graph)[0].to(self.device)
        self.x, self.labels = self._features(data.x.to(self.dtype)), data.y.long()
        self.train_nodes = data.train_mask.view(data.num_nodes, -1)[:, 0].nonzero().squeeze(1)
        build, self.recipe = paper_setup(self.cell.model, self.cell.graph)
        self.model = build(in_channels=data.num_features, out_channels=int(data.y.max()) + 1)
        self.layers: list[Any] = list(self.model.to(self.device, self.dtype).convs)
        self.facts |= {
            "in_channels": data.num_features,
            "out_channels": self.layers[0].out_channels,
        }

        convs = [self.contender.adopt(self.operator, layer, prepared=True) for layer in self.layers]
        self.model.convs = nn.ModuleList(convs)
        inputs = self.inputs_on(self.graph, self.x)
        forms = self.contender.forms(self.operator, self.layers[0], inputs, self.graph)
        for conv in convs if any(form.arguments[1:] for form in forms.values()) else ():
            conv.register_forward_pre_hook(lambda _, given: (*given, *self.form.arguments[1:]))
        self.contender.compile(self.model)
        self.keep_fastest(forms, self._use)

    def call(self) -> object:
        return self.train()

    def check(self) -> Check:
        """Each of the model's layers, with dropout off."""
        checks = []
        for layer, conv in zip(self.layers, self.model.eval().convs, strict=True):
            layer.load_state_dict(conv.state_dict())
            x = self.random(self.graph.num_nodes, layer.in_channels).requires_grad_()
            forward = partial(conv, x, self.form.arguments[0])
            checks.append(self.check_layer(layer, conv, forward, x, self.graph))
        return max(checks, key=lambda check: check.error)

    def _features(self, x: Tensor) -> Tensor:
        return x

    def _use(self, form: Form) -> None:
        self.form = form
        task = Task(self.x, form.arguments[0], self.labels, *[self.train_nodes] * 3)
        self.train = training_step(self.model, task, self.recipe)


class SparseEpochJob(EpochJob):
    def _features(self, x: Tensor) -> Tensor:
        return x.to_sparse_csr()
