"""How to train and when to stop, with the settings of the two papers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gnn_impls.models import GAT, GCN, Network


@dataclass(frozen=True)
class Recipe:
    """Full-batch Adam with early stopping on the validation split."""

    learning_rate: float
    weight_decay: float
    max_epochs: int
    patience: int  # stop after this many epochs without an improvement
    watch_accuracy: bool = False  # stopping and the kept epoch depend on accuracy as well as loss
    decayed: str = ""  # weight decay acts on the parameters whose names start with this

    def __post_init__(self) -> None:
        if self.max_epochs < 1 or self.patience < 1:
            raise ValueError(
                f"max_epochs and patience must be positive, got {self.max_epochs} and "
                f"{self.patience}"
            )


class EarlyStopping:
    """Which epoch to keep, and when to stop. Only validation figures come here."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._loss, self._accuracy = math.inf, -math.inf
        self._idle_epochs = 0

    def observe(self, loss: float, accuracy: float) -> bool:
        """Record an epoch. True means keep it: every watched figure is at its best."""
        if not self._recipe.watch_accuracy:
            accuracy = 0
        improved = loss < self._loss or accuracy > self._accuracy
        self._idle_epochs = 0 if improved else self._idle_epochs + 1
        self._loss, self._accuracy = min(loss, self._loss), max(accuracy, self._accuracy)
        return loss == self._loss and accuracy == self._accuracy

    @property
    def exhausted(self) -> bool:
        return self._idle_epochs >= self._recipe.patience


def paper_setup(model: str, dataset: str) -> tuple[Callable[..., Network], Recipe]:
    """The network, still to be given `in_channels` and `out_channels`, and how to train it."""
    if model == "gcn":
        return partial(GCN, hidden_channels=16), Recipe(0.01, 5e-4, 200, 10, decayed="convs.0.lin")
    if model != "gat":
        raise ValueError(f"{model!r} has no recipe here: choose gcn or gat")
    gat = partial(GAT, hidden_channels=8, dropout_per_head=True)
    if dataset == "pubmed":
        return partial(gat, output_heads=8), Recipe(0.01, 1e-3, 10**5, 100, True)
    return gat, Recipe(0.005, 5e-4, 10**5, 100, True)
