"""Train networks with the papers' recipes, and store their weights."""

from gnn_impls.training.loop import Run, train
from gnn_impls.training.recipes import Recipe
from gnn_impls.training.task import Task, load_task
from gnn_impls.training.weights import load_weights, save_weights

__all__ = ["Recipe", "Run", "Task", "load_task", "load_weights", "save_weights", "train"]
