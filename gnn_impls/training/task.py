"""A node classification problem, and the papers' citation data sets as such problems."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.registry import devices
from gnn_impls.data.datasets import load_dataset
from gnn_impls.graph import Graph

CITATION_NAMES = ("cora", "citeseer", "pubmed")


@dataclass(frozen=True)
class Task:
    """The three splits are boolean masks over the nodes, or lists of node indices."""

    x: Tensor  # [N, F], dense or sparse
    graph: Graph
    labels: Tensor  # [N]
    train: Tensor
    validation: Tensor
    test: Tensor

    def __post_init__(self) -> None:
        if self.labels.shape != self.x.shape[:1] or self.labels.dtype != torch.int64:
            raise ValueError(
                f"labels must be int64 with shape [{len(self.x)}], one class per node, got "
                f"{self.labels.dtype} with shape {list(self.labels.shape)}"
            )
        for split in ("train", "validation", "test"):
            try:
                chosen = self.labels[getattr(self, split)]
            except IndexError as error:
                raise ValueError(f"the {split} split does not fit the nodes: {error}") from error
            if chosen.dim() != 1 or not len(chosen):
                raise ValueError(f"the {split} split must be one-dimensional and hold a node")


def load_task(name: str, *, sparse: bool = True, device: str = "cpu") -> Task:
    """A citation data set with its public split and row-normalised features."""
    if name.lower() not in CITATION_NAMES:
        raise ValueError(f"no training recipe for {name!r}: choose {', '.join(CITATION_NAMES)}")
    if device.partition(":")[0] not in devices():
        raise ValueError(f"this machine has no device {device!r}: choose {', '.join(devices())}")
    data = load_dataset(name)[0].to(device)
    x = F.normalize(data.x, p=1)
    masks = data.train_mask, data.val_mask, data.test_mask
    return Task(
        x.to_sparse_coo() if sparse else x,
        Graph.from_edge_index(data.edge_index, data.num_nodes),
        data.y,
        *(mask.nonzero().squeeze(1) for mask in masks),
    )
