"""A whole model's training epoch: forward with dropout, loss, backward and an Adam step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn

from gnn_impls.data.datasets import load_dataset
from gnn_impls.data.sampling import neighbourhoods
from gnn_impls.layers import GATConv
from gnn_impls.layers.accelerated import accelerate
from gnn_impls.models import Network
from gnn_impls.suite.contenders.base import Form, Reader
from gnn_impls.suite.equivalence.errors import Check
from gnn_impls.suite.jobs.batches import FAN_OUTS, SEEDS, as_new
from gnn_impls.suite.jobs.checked import CheckedJob, LayerCall
from gnn_impls.suite.operators.reference import Inputs
from gnn_impls.training import Task
from gnn_impls.training.loop import training_step
from gnn_impls.training.recipes import paper_setup

WIDE = 256


class _ModelJob(CheckedJob):
    """The check takes each of the model's layers, with dropout off."""

    models: tuple[str, ...]
    trains = True
    model: Any

    @classmethod
    def serves(cls, model: str) -> bool:
        return model in cls.models

    def prepare(self) -> None:
        data = load_dataset(self.cell.graph)[0].to(self.device)
        self.x, self.labels = data.x.to(self.dtype), data.y.long()
        self.train_nodes = data.train_mask.view(data.num_nodes, -1)[:, 0].nonzero().squeeze(1)
        self._build(data.num_features, int(data.y.max()) + 1)
        self.call()  # which makes the optimiser's state, so that no peak counts it
        first = self.calls[0].layer
        self.facts |= {"in_channels": first.in_channels, "out_channels": first.out_channels}

    def check(self) -> Check:
        self.model.eval()
        return super().check()

    def _build(self, features: int, classes: int) -> None:
        raise NotImplementedError

    def _call_of(
        self, layer: Any, conv: Any, on: Inputs, apply: Callable[..., Tensor]
    ) -> LayerCall:
        is_data = conv is self.model.convs[0]
        x = self.features(len(on.x), layer.in_channels).requires_grad_(not is_data)
        inputs = on._replace(x=x)
        joined_heads = layer.heads if getattr(layer, "concat", False) else 1
        upstream = self.upstream(len(on.x), joined_heads * layer.out_channels)
        return LayerCall(layer, conv, inputs, partial(apply, conv, inputs), upstream)


class EpochJob(_ModelJob):
    """The paper's model and recipe."""

    models: tuple[str, ...] = ("gcn", "gat")

    def call(self) -> object:
        return self.step()

    def _network(self, features: int, classes: int) -> nn.Module:
        build, _ = paper_setup(self.cell.model, self.cell.graph)
        plain = {"dropout_per_head": False} if self.cell.model == "gat" else {}  # PyG has none
        return build(in_channels=features, out_channels=classes, **plain)

    def _build(self, features: int, classes: int) -> None:
        self.model = self._network(features, classes).to(self.device, self.dtype)
        layers, inputs = list(self.model.convs), Inputs(self.x, self.graph.edge_index)
        convs = [self.contender.adopt(self.operator, layer, prepared=True) for layer in layers]
        self.model.convs = nn.ModuleList(convs)
        self.calls = [
            self._call_of(layer, conv, inputs, self._apply)
            for layer, conv in zip(layers, convs, strict=True)
        ]
        forms = self.contender.forms(self.operator, layers[0], inputs, self.graph)
        if any(len(form.arguments) > 1 for form in forms.values()):
            for conv in convs:  # a network hands its layers one argument for the graph
                conv.register_forward_pre_hook(lambda _, given: (*given, *self.form.arguments[1:]))
        self.contender.compile(self.model)
        self.keep_fastest(forms, self._use)

    def _apply(self, conv: nn.Module, inputs: Inputs) -> Tensor:
        return conv(inputs.x, self.form.arguments[0])

    def _use(self, form: Form) -> None:
        self.form, recipe = form, paper_setup(self.cell.model, self.cell.graph)[1]
        task = Task(self.x, form.arguments[0], self.labels, *[self.train_nodes] * 3)
        self.step = training_step(self.model, task, recipe)


class SparseEpochJob(EpochJob):
    def _build(self, features: int, classes: int) -> None:
        self.x = self.x.to_sparse_csr()
        super()._build(features, classes)

    def _apply(self, conv: nn.Module, inputs: Inputs) -> Tensor:
        is_data = conv is self.model.convs[0]
        return super()._apply(
            conv, inputs._replace(x=inputs.x.to_sparse_csr()) if is_data else inputs
        )


class _ResidualGat(Network):
    activation = staticmethod(F.elu)


class ResidualEpochJob(EpochJob):
    """Two residual layers of 8 heads of 32, and one to the classes."""

    models = ("gat",)

    def _network(self, features: int, classes: int) -> Network:
        shapes = [(features, WIDE // 8, 8), (WIDE, WIDE // 8, 8), (WIDE, classes, 1)]
        return _ResidualGat([GATConv(*shape, residual=True) for shape in shapes], dropout=0.2)


class _Textbook(nn.Module):
    def __init__(self, convs: list[nn.Module], activation: Callable[..., Tensor], p: float) -> None:
        super().__init__()
        self.convs, self.activation, self.p = nn.ModuleList(convs), activation, p

    def forward(self, x: Tensor, edge_index: object) -> Tensor:
        x = self.activation(self.convs[0](F.dropout(x, self.p, self.training), edge_index))
        return self.convs[1](F.dropout(x, self.p, self.training), edge_index)


class TextbookJob(EpochJob):
    """PyG's layers and `F.dropout` as tutorials write them: a training step, then an evaluation.

    We get the program as it is, and one call of `accelerate`. PyG's paths get their prepared graph.
    The variant "textbook_torch_dropout" keeps torch's dropout, to show what ours adds to the gain.
    """

    def call(self) -> Tensor:
        x, graph, nodes = self.x, self.form.arguments[0], self.train_nodes
        self.optimiser.zero_grad()
        F.cross_entropy(self.model.train()(x, graph)[nodes], self.labels[nodes]).backward()
        self.optimiser.step()
        with torch.no_grad():
            return self.model.eval()(x, graph)

    def _network(self, features: int, classes: int) -> nn.Module:
        if self.cell.model == "gcn":
            return _Textbook([pyg.GCNConv(features, 16), pyg.GCNConv(16, classes)], F.relu, 0.5)
        convs = [pyg.GATConv(features, 8, 8, dropout=0.6), pyg.GATConv(64, classes, dropout=0.6)]
        return _Textbook(convs, F.elu, 0.6)

    def _build(self, features: int, classes: int) -> None:
        if self.contender.group == "peer":
            return super()._build(features, classes)
        model = self._network(features, classes).to(self.device, self.dtype)
        self.model = accelerate(model, self.cell.backend, dropout=self.cell.variant == "textbook")
        inputs = Inputs(self.x, self.graph.edge_index)
        self.calls = [self._call_of(conv, conv, inputs, self._apply) for conv in self.model.convs]
        return self._use(Form((inputs.edge_index,), None))

    def _use(self, form: Form) -> None:
        self.form = form
        self.optimiser = torch.optim.Adam(self.model.parameters(), 0.01, weight_decay=5e-4)


class SampledEpochJob(_ModelJob):
    """PyG's own GraphSAGE, a step for each batch of training nodes. Sampling is not timed."""

    models = ("sage",)

    def call(self) -> None:
        self.model.train()
        for inputs, labels in self.batches:
            out = self._apply(self.model, inputs)
            F.cross_entropy(out[: len(labels)], labels).backward()
            self.optimiser.step()
            self.optimiser.zero_grad()

    def _build(self, features: int, classes: int) -> None:
        model = pyg.GraphSAGE(features, WIDE, len(FAN_OUTS), classes, dropout=0.5)
        self.model = self.contender.take_over(model.to(self.device, self.dtype))
        self.contender.compile(self.model, dynamic=True)
        self.optimiser = torch.optim.Adam(self.model.parameters(), lr=0.01, fused=True)
        self.batches = [
            (Inputs(self.x[nodes], edge_index.to(self.device)), self.labels[nodes[:seeds]])
            for nodes, edge_index, seeds in neighbourhoods(
                self.graph, self.train_nodes, SEEDS, FAN_OUTS
            )
        ]
        first = self.batches[0][0]
        self.calls = [self._call_of(conv, conv, first, self._apply) for conv in self.model.convs]
        readers = self.contender.readers(self.operator, self.model.convs[0], first)
        readers.pop("EdgeIndex", None)  # which only a layer from `adopt` can take
        self.keep_fastest(readers, self._use)

    def _apply(self, module: nn.Module, inputs: Inputs) -> Tensor:
        return module(inputs.x, *self.read(as_new(inputs)))

    def _use(self, reader: Reader) -> None:
        self.read = reader
