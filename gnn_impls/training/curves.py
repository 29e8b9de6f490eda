"""The figure of a training experiment."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gnn_impls.training.loop import Run

_TRAINING, _VALIDATION = "#E69F00", "#0072B2"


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
