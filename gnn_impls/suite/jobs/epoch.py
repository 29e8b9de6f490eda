"""A whole model's training epoch: forward with dropout, loss, backward and an Adam step."""

import copy
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnn_impls.backends import dispatch
from gnn_impls.data.datasets import load_dataset
from gnn_impls.layers import set_backend
from gnn_impls.models import GAT, GCN
from gnn_impls.suite.contenders import peers
from gnn_impls.suite.jobs.base import Check, Job

HIDDEN = {"gcn": 16, "gat": 8}  # as in the papers


class _PeerConv(nn.Module):
    """Stands in for one of our layers inside a model."""

    inputs: peers.Inputs

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.conv = peers.twin(layer, prepared=True)

    def forward(self, x: Tensor, _: Any) -> Tensor:
        return self.conv(x, *self.inputs)


class EpochJob(Job):
    def prepare(self) -> None:
        cell, data = self.cell, load_dataset(self.cell.graph)[0].to(self.device)
        self.x, self.labels = data.x.to(self.dtype), data.y.long()
        if cell.task == "epoch_sparse":
            self.x = self.x.to_sparse_csr()
        self.train_nodes = data.train_mask.view(data.num_nodes, -1)[:, 0].nonzero().squeeze(1)
        network = GCN if cell.model == "gcn" else GAT
        ours = network(data.num_features, HIDDEN[cell.model], int(data.y.max()) + 1)
        self.layers: list[Any] = list(ours.to(self.device, self.dtype).convs)
        self.facts |= {"in_channels": data.num_features, "out_channels": HIDDEN[cell.model]}

        self.model: Any = copy.deepcopy(ours)
        if self.is_peer:
            self.model.convs = nn.ModuleList(_PeerConv(layer) for layer in self.layers)
        compiled = cell.backend == "pyg_compiled"
        self.apply = torch.compile(self.model, dynamic=False) if compiled else self.model
        self.optimiser = torch.optim.Adam(self.model.parameters(), lr=0.005, weight_decay=5e-4)
        if self.is_peer:
            forms = peers.prepare(cell.backend, cell.model, self.graph, self.dtype)
            self.keep_fastest(forms, self._use)
        else:
            first: Any = set_backend(self.model, cell.backend).convs[0]
            self.facts["chosen"] = dispatch.resolve(self.graph._edges, first._request()).name

    def call(self) -> object:
        self.optimiser.zero_grad()
        out = self.apply(self.x, None if self.is_peer else self.graph)
        F.nll_loss(out[self.train_nodes], self.labels[self.train_nodes]).backward()
        return self.optimiser.step()

    def check(self) -> Check:
        """Each of the model's layers, with dropout off."""
        checks = []
        for layer, conv in zip(self.layers, self.model.eval().convs, strict=True):
            module = conv.conv if self.is_peer else conv
            layer.load_state_dict(module.state_dict())
            x = self.random(self.graph.num_nodes, layer.in_channels).requires_grad_()
            checks.append(
                self.check_layer(layer, module, partial(conv, x, self.graph), x, self.graph)
            )
        self.model.train()
        return max(checks, key=lambda check: check.error)

    def _use(self, inputs: peers.Inputs) -> None:
        for conv in self.model.convs:
            conv.inputs = inputs
