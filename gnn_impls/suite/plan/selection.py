"""Turn sweeps and a user's filters into cells."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product

import torch

from gnn_impls import container
from gnn_impls.backends import registry
from gnn_impls.suite import contenders
from gnn_impls.suite.catalog import MODELS, SERVED
from gnn_impls.suite.cells import DTYPES, MODES, Cell, Shape, checked_count, default_shape
from gnn_impls.suite.plan.presets import Sweep

MAX_THREADS_PER_CORE = 4


@dataclass(frozen=True)
class Selection:
    """None leaves the choice to each sweep."""

    backends: Sequence[str] | None = None
    models: Sequence[str] | None = None
    modes: Sequence[str] | None = None
    devices: Sequence[str] | None = None
    threads: Sequence[int] | None = None
    dtype: str = "float32"

    def __post_init__(self) -> None:
        check_names("model", [name for name in self.models or () if name not in SERVED], MODELS)
        check_names("mode", self.modes, MODES)
        check_names("dtype", [self.dtype], DTYPES)
        chosen_devices(self.devices)
        for count in self.threads or ():
            checked_count("threads", count, MAX_THREADS_PER_CORE * (os.cpu_count() or 1))


def check_names(kind: str, names: Sequence[str] | None, known: Collection[str]) -> None:
    for name in names or ():
        if name not in known:
            raise ValueError(f"{name!r} is not a known {kind}: choose {', '.join(known)}")


def chosen_devices(names: Sequence[str] | None) -> list[str]:
    """By default the CPU and a card. Nothing has been tried on mps, so it must be asked for."""
    present = registry.devices()
    if not names:
        return [name for name in present if name != "mps"]
    devices = list(dict.fromkeys(name.removesuffix(":0") for name in names))
    for kind, _, index in (name.partition(":") for name in devices):
        if kind == "cuda" and index.isdecimal() and kind in present:
            raise ValueError(
                f"only the first card is used, so for cuda:{index} set CUDA_VISIBLE_DEVICES={index}"
            )
    check_names("device on this machine", devices, present)
    return devices


def select(sweeps: Sequence[Sweep], selection: Selection) -> list[Cell]:
    """The cells, each once, with the tags of all the sweeps that hold it."""
    check_names("back end", selection.backends, contenders.names())
    tags: dict[Cell, dict[str, None]] = {}
    for sweep in sweeps:
        for cell in _cells(sweep, selection):
            tags.setdefault(cell, {})[sweep.tag] = None
    if not tags:
        raise ValueError("no benchmark matches this choice of back ends, models and modes")
    return [replace(cell, sweeps=" ".join(names)) for cell, names in tags.items()]


def _cells(sweep: Sweep, selection: Selection) -> Iterator[Cell]:
    modes = [mode for mode in sweep.modes if mode in (selection.modes or MODES)]
    for device in chosen_devices(selection.devices):
        groups = _groups(sweep, selection, device)
        counts = selection.threads or _thread_counts(sweep, device)
        for graph, shape, mode, threads, name in product(
            sweep.graphs, _shapes(sweep, selection), modes, counts, groups
        ):
            yield Cell(
                sweep.task,
                graph,
                mode=mode,
                dtype=selection.dtype,
                threads=int(threads),
                backend=name,
                device=device,
                variant=sweep.variant,
                group=groups[name],
                **asdict(shape),
            )


def _shapes(sweep: Sweep, selection: Selection) -> list[Shape]:
    if not selection.models:
        return list(sweep.shapes)
    shapes = [shape for shape in sweep.shapes if shape.model in selection.models]
    missing = [name for name in selection.models if all(name != shape.model for shape in shapes)]
    return [*shapes, *map(default_shape, missing if sweep.any_model and sweep.graphs else ())]


def _thread_counts(sweep: Sweep, device: str) -> list[int]:
    most = min(torch.get_num_threads(), container.usable_cores())
    doubling = [2**power for power in range(most.bit_length()) if 2**power < most]
    return [*doubling, most] if sweep.vary_threads and device == "cpu" else [most]


def _groups(sweep: Sweep, selection: Selection, device: str) -> dict[str, str]:
    """The contenders of `sweep` on `device`, each with its group."""
    named = selection.backends
    entrants = [contenders.find(name) for name in named or contenders.names()]
    if named and sweep.groups is None:  # one that cannot run here is then told why
        return {each.name: each.group for each in entrants if each.group != "floor"}
    return {
        each.name: each.group
        for each in entrants
        if (sweep.groups is None or each.group in sweep.groups)
        and each.applies(sweep.task, device)
        and (sweep.compiles or not each.compiles)
    }
