"""A paper's experiment: its recipe on one data set, over several seeds, and its figure."""

import copy
import statistics
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from tqdm import tqdm

from gnn_impls import __version__
from gnn_impls.memory import peak_bytes
from gnn_impls.models import Network
from gnn_impls.training.loop import Epoch, Run, train, training_step
from gnn_impls.training.recipes import paper_setup
from gnn_impls.training.task import Task

FORMAT = 1
_TRAINING, _VALIDATION = "#E69F00", "#0072B2"


@dataclass(frozen=True)
class Experiment:
    runs: list[Run]  # by seed
    best_model: Network  # of the seed with the highest validation accuracy
    summary: dict[str, Any]  # fit for JSON, with no path in it


def run_experiment(
    task: Task, dataset: str, model: str, seeds: int, backend: str, max_epochs: int | None = None
) -> Experiment:
    """Train with the seeds 0 to `seeds - 1`."""
    build, recipe = paper_setup(model, dataset)
    recipe = replace(recipe, max_epochs=max_epochs or recipe.max_epochs)
    sizes = {"in_channels": task.x.shape[1], "out_channels": int(task.labels.max()) + 1}
    models, runs = [], []
    # Early stopping leaves the number of epochs open, so the bar counts seeds.
    with tqdm(total=seeds, unit="seed", mininterval=0.5, miniters=0, smoothing=0) as bar:

        def show(number: int, epoch: Epoch) -> None:
            status = f"epoch {number}, validation accuracy {epoch.validation_accuracy:.1%}"
            bar.set_postfix_str(status, refresh=False)
            bar.update(0)

        for seed in range(seeds):
            torch.manual_seed(seed)
            models.append(build(**sizes, backend=backend).to(task.x.device))
            runs.append(train(models[-1], task, recipe, show))
            bar.update()
    best_seed = max(range(seeds), key=lambda seed: runs[seed].kept.validation_accuracy)

    step = training_step(copy.deepcopy(models[0]), task, recipe)
    step()  # allocates Adam's state
    summary = {
        "format": FORMAT,
        "dataset": dataset,
        "model": model,
        "seeds": seeds,
        **_statistics(runs),
        "peak_bytes": peak_bytes(step, task.x.device),
        "backend": backend,
        "device": task.x.device.type,
        "threads": torch.get_num_threads(),
        "features": "dense" if task.x.layout == torch.strided else "sparse",
        "arguments": models[0].arguments,
        "recipe": asdict(recipe),
        "versions": {"gnn_impls": __version__, "torch": str(torch.__version__)},
        "best_validation_seed": best_seed,
        "runs": [_run_record(seed, run) for seed, run in enumerate(runs)],
    }
    return Experiment(runs, models[best_seed], summary)


def _statistics(runs: list[Run]) -> dict[str, float | None]:
    accuracies = [run.test_accuracy for run in runs]
    return {
        "test_accuracy": statistics.fmean(accuracies),
        "test_accuracy_std": statistics.stdev(accuracies) if len(runs) > 1 else None,
        "validation_accuracy": statistics.fmean(run.kept.validation_accuracy for run in runs),
        # The median leaves out the first epoch's layouts and compilation.
        "seconds_per_epoch": statistics.median(each.seconds for run in runs for each in run.epochs),
    }


def _run_record(seed: int, run: Run) -> dict[str, float]:
    return {
        "seed": seed,
        "epochs": len(run.epochs),
        "kept_epoch": run.kept_epoch,
        "validation_accuracy": run.kept.validation_accuracy,
        "test_accuracy": run.test_accuracy,
    }


def plot_curves(runs: list[Run], title: str) -> Figure:
    """Loss and accuracy by epoch, a line per seed, with a dot on each kept epoch."""
    figure = Figure(figsize=(10, 4), dpi=120, layout="constrained")
    figure.suptitle(title)
    loss, accuracy = figure.subplots(1, 2, sharex=True)
    style = {"linewidth": 0.8, "alpha": max(0.35, 1 / len(runs))}
    for run in runs:
        numbers = range(1, len(run.epochs) + 1)
        train_loss, validation_loss, validation_accuracy, _ = zip(*run.epochs, strict=True)
        lines = [
            *loss.plot(numbers, train_loss, _TRAINING, label="training, with dropout", **style),
            *loss.plot(numbers, validation_loss, _VALIDATION, label="validation", **style),
            *loss.plot(run.kept_epoch, run.kept.validation_loss, "k.", label="kept", zorder=3),
        ]
        accuracy.plot(numbers, validation_accuracy, _VALIDATION, **style)
        accuracy.plot(run.kept_epoch, run.kept.validation_accuracy, "k.", zorder=3)
    for handle in loss.legend(handles=lines, frameon=False).get_lines():
        handle.set(alpha=1, linewidth=2)
    for axes, label in ((loss, "Loss"), (accuracy, "Validation accuracy")):
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(nbins="auto", integer=True))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure
