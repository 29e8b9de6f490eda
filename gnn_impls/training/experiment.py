"""A paper's experiment: its recipe on one data set, over several seeds."""

import copy
import statistics
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from tqdm import tqdm

from gnn_impls import __version__
from gnn_impls.memory import peak_bytes
from gnn_impls.models import Network
from gnn_impls.training.loop import Epoch, Run, train, training_step
from gnn_impls.training.recipes import paper_setup
from gnn_impls.training.task import Task

FORMAT = 1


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
