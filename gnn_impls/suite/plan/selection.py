"""Turn sweeps and a user's filters into cells."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product

import torch

from gnn_impls.backends import registry
from gnn_impls.suite.contenders.peers import PEERS
from gnn_impls.suite.plan.cells import DTYPES, MODELS, MODES, Cell
from gnn_impls.suite.plan.presets import Sweep

# Left out where they cannot apply, unless asked for by name.
_ONLY_ON = {"fused_cpu": "cpu", "floor": "cpu", "fused_gpu": "cuda"}


@dataclass(frozen=True)
class Selection:
    """None selects everything."""

    backends: Sequence[str] | None = None
    models: Sequence[str] | None = None
    modes: Sequence[str] | None = None
    devices: Sequence[str] | None = None
    threads: Sequence[int] | None = None
    dtype: str = "float32"

    def check(self) -> None:
        known = [*registry.backend_names(), "auto", *PEERS, "floor"]
        check_names("back end", self.backends, known)
        check_names("model", self.models, MODELS)
        check_names("mode", self.modes, MODES)
        check_names("dtype", [self.dtype], DTYPES)
        check_names("device on this machine", self.devices, registry.devices())


def check_names(kind: str, names: Sequence[str] | None, known: Collection[str]) -> None:
    for name in names or ():
        if name not in known:
            raise ValueError(f"{name!r} is not a known {kind}: choose {', '.join(known)}")


def select(sweeps: Sequence[Sweep], selection: Selection) -> list[Cell]:
    """The cells, each once, with the tags of all the sweeps that hold it."""
    selection.check()
    tags: dict[Cell, dict[str, None]] = {}
    for sweep in sweeps:
        for cell in _cells(sweep, selection):
            tags.setdefault(cell, {})[sweep.tag] = None
    if not tags:
        raise ValueError("no benchmark matches this choice of back ends, models and modes")
    return [replace(cell, sweeps=" ".join(names)) for cell, names in tags.items()]


def default_backends() -> list[str]:
    return [*registry.backend_names(), "auto", "pyg", "pyg_sparse"]


def _cells(sweep: Sweep, selection: Selection) -> Iterator[Cell]:
    most = torch.get_num_threads()
    doubling = [2**power for power in range(most.bit_length()) if 2**power < most]
    for graph, shape, mode, device in product(
        sweep.graphs, sweep.shapes, sweep.modes, selection.devices or registry.devices()
    ):
        if shape.model not in (selection.models or MODELS) or mode not in (
            selection.modes or MODES
        ):
            continue
        counts = [*doubling, most] if sweep.vary_threads and device == "cpu" else [most]
        for threads, backend in product(
            selection.threads or counts, _backends(sweep, selection, device)
        ):
            yield Cell(
                sweep.task,
                graph,
                mode=mode,
                dtype=selection.dtype,
                threads=threads,
                backend=backend,
                device=device,
                **asdict(shape),
            )


def _backends(sweep: Sweep, selection: Selection, device: str) -> list[str]:
    if sweep.backends is None and selection.backends:
        return [name for name in selection.backends if name != "floor"]
    names = list(sweep.backends or default_backends())
    if "auto" in names:
        names += [name for name in registry.backend_names() if name not in registry.BUILT_IN]
    return [
        name
        for name in names
        if _ONLY_ON.get(name, device) == device and name in (selection.backends or names)
    ]
