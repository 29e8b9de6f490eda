"""One training run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnn_impls.training.recipes import EarlyStopping, Recipe
from gnn_impls.training.task import Task


class Epoch(NamedTuple):
    train_loss: float
    validation_loss: float
    validation_accuracy: float
    seconds: float  # forward, backward and the update, without validation


@dataclass(frozen=True)
class Run:
    epochs: list[Epoch]
    kept_epoch: int  # counted from one
    test_accuracy: float

    @property
    def kept(self) -> Epoch:
        return self.epochs[self.kept_epoch - 1]


def train(
    model: nn.Module,
    task: Task,
    recipe: Recipe,
    on_epoch: Callable[[int, Epoch], object] | None = None,
) -> Run:
    """Train a model that returns log-probabilities. It ends in eval mode, at the kept epoch.

    The test split is read once, after the epoch has been chosen.
    """
    step, stopping = training_step(model, task, recipe), EarlyStopping(recipe)
    epochs: list[Epoch] = []
    while len(epochs) < recipe.max_epochs and not stopping.exhausted:
        start = time.perf_counter()
        loss = step()
        seconds = time.perf_counter() - start
        epoch = Epoch(loss, *_evaluate(model, task, task.validation), seconds)
        epochs.append(epoch)
        if not math.isfinite(epoch.validation_loss):
            raise ValueError(
                f"the validation loss is {epoch.validation_loss} in epoch {len(epochs)}: check "
                "that x is finite, or lower the learning rate"
            )
        if stopping.observe(epoch.validation_loss, epoch.validation_accuracy):
            kept_epoch = len(epochs)
            kept_state = {name: value.clone() for name, value in model.state_dict().items()}
        if on_epoch is not None:
            on_epoch(len(epochs), epoch)
    model.load_state_dict(kept_state)
    return Run(epochs, kept_epoch, _evaluate(model, task, task.test)[1])


def training_step(model: nn.Module, task: Task, recipe: Recipe) -> Callable[[], float]:
    """A call that updates `model` once and returns the loss, which waits for the device."""
    decayed: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in model.named_parameters():
        (decayed if name.startswith(recipe.decayed) else others).append(parameter)
    if not decayed:
        raise ValueError(f"decayed={recipe.decayed!r} matches no parameter of the model")
    optimizer = torch.optim.Adam(
        decayed, lr=recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    optimizer.add_param_group({"params": others, "weight_decay": 0})
    labels = task.labels[task.train]

    def step() -> float:
        model.train()
        loss = F.nll_loss(model(task.x, task.graph)[task.train], labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    optimizer.zero_grad()
    return step


@torch.no_grad()
def _evaluate(model: nn.Module, task: Task, nodes: Tensor) -> tuple[float, float]:
    """The loss and the accuracy on `nodes`."""
    model.eval()
    out, labels = model(task.x, task.graph)[nodes], task.labels[nodes]
    return F.nll_loss(out, labels).item(), int((out.argmax(-1) == labels).sum()) / len(labels)
