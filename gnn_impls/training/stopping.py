"""Which epoch to keep, and when to stop. Only validation figures come here."""

import math

from gnn_impls.training.recipes import Recipe


class EarlyStopping:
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
