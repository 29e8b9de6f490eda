"""Users' own layers as entrants of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch
from torch import nn

from gnn_impls.graph import Graph
from gnn_impls.suite import contenders, jobs
from gnn_impls.suite.cells import Cell, Shape, shapes_with
from gnn_impls.suite.copies import Parcel
from gnn_impls.suite.equivalence.errors import TOLERANCE
from gnn_impls.suite.jobs.own_layer import OwnLayerJob
from gnn_impls.suite.own_layer import Verdict, check
from gnn_impls.suite.own_layer.checking import Build
from gnn_impls.suite.own_layer.reading import Reading
from gnn_impls.suite.own_layer.verdict import replacement
from gnn_impls.suite.plan.graphs import NamedGraph
from gnn_impls.suite.plan.predict import Prediction
from gnn_impls.suite.store.records import Record

GROUP = contenders.OwnLayer.group
Counts = dict[str, int | None]  # in_channels, out_channels and heads, where they are given
Layers = Mapping[str, nn.Module | Build | Verdict]

# A dense layer's cost is measured on so many nodes, and scaled, before it meets a large graph.
_REHEARSAL_NODES = 512


@dataclass(frozen=True)
class Entrant:
    reading: Parcel[Reading]
    shape: Shape
    is_dense: bool
    is_float64: bool  # throughout, and not only at its ends
    columns: dict[str, str]  # what `check` adds to its rows

    @classmethod
    def of(cls, name: str, layer: nn.Module | Build | Verdict) -> "Entrant":
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise ValueError(f"a layer's name must be a line of text, got {name!r}")
        if name in contenders.names():
            raise ValueError(f"{name!r} is the name of a back end: give your layer another")
        verdict = layer if isinstance(layer, Verdict) else check(layer)
        if (reading := verdict.reading) is None:
            raise ValueError(str(verdict))
        binding = reading.binding
        code = "" if verdict.is_guess else replacement(reading, "gnn_impls.check(layer)")
        return cls(
            Parcel(reading, f"the layer {name!r}"),
            Shape(binding.model, reading.width, binding.channels, binding.heads),
            reading.calling.form == "dense",
            reading.dtype == torch.float64 and verdict.error <= TOLERANCE[torch.float64],
            {"finding": "" if verdict else verdict.summary(), "replacement": code},
        )


@dataclass(frozen=True)
class ComparedGraph(NamedGraph):
    """The graph of `compare`, with any layers of the user's that are timed on it."""

    entrants: dict[str, Entrant] = field(default_factory=dict)

    @classmethod
    def of(cls, named: NamedGraph, layers: Layers) -> "ComparedGraph":
        if not isinstance(layers, Mapping):
            raise ValueError('layers must be a dictionary, such as {"mine": layer}')
        return cls(
            **vars(named), entrants={name: Entrant.of(name, layers[name]) for name in layers}
        )

    def shapes(self, counts: Counts, models: Sequence[str] | None) -> tuple[Shape, ...]:
        """Each layer's own widths, and the usual layer for any other model that is asked for."""
        own = {name: each.shape for name, each in self.entrants.items()}
        others = [model for model in models or () if model not in {s.model for s in own.values()}]
        for name, shape in own.items():
            if models and shape.model not in models:
                raise ValueError(
                    f"the layer {name!r} is a {shape.model}, which is not among the models"
                )
            for key, count in counts.items():
                if count not in (None, has := getattr(shape, key)) and not others:
                    raise ValueError(
                        f"the layer {name!r} runs at its own {key}, {has}, not {count}"
                    )
        usual = shapes_with(counts, others) if others or not own else ()
        return *dict.fromkeys(own.values()), *usual

    def cells_beside(self, cells: list[Cell]) -> list[Cell]:
        """A cell for each layer, in each workload that has its shape."""
        return [
            replace(workload, backend=name, group=GROUP)
            for workload in dict.fromkeys(cell.workload for cell in cells)
            for name, entrant in self.entrants.items()
            if asdict(entrant.shape).items() <= asdict(workload).items()
        ]

    def annotate(self, path: Path) -> None:
        """Add what `check` found to a stored run, also where a layer was too large to start."""
        record = Record.read(path)
        for row in record.cells.values():
            if row["group"] == GROUP:
                row |= self.entrants[row["backend"]].columns
        record.write(path)

    def fingerprint(self) -> str:
        layers = (each.reading.fingerprint() for each in self.entrants.values())
        return " ".join([super().fingerprint(), *layers])

    def refusal(self, cell: Cell) -> str | None:
        if cell.group == GROUP and cell.dtype not in ("float32", "float64"):
            return "your own layer is checked only in float32 and float64"
        is_wide = cell.group == GROUP and cell.dtype == "float64"
        if is_wide and not self.entrants[cell.backend].is_float64:
            return "a part of it runs in float32"
        return super().refusal(cell)

    def predict(self, cell: Cell) -> Prediction | None:
        if cell.group != GROUP:
            return super().predict(cell)
        growth = (self.graph.num_nodes / _REHEARSAL_NODES) ** 2
        if not self.entrants[cell.backend].is_dense or growth < 4:
            return None
        empty = Graph.from_edge_index(torch.empty(2, 0, dtype=torch.int64), _REHEARSAL_NODES)
        job = OwnLayerJob(cell, empty, self.entrants[cell.backend].reading.opened())
        job.prepare()
        seconds = min(job.seconds(job.call) for _ in range(3))
        needed = job.facts["layout_bytes"] + job.peak_bytes()
        # A card is nearly idle on so few nodes, so its time says nothing.
        slowed = growth * seconds if cell.device == "cpu" else None
        return Prediction(growth * needed, jobs.check_bytes(cell, self.graph), slowed)

    def new_job(self, cell: Cell, shared: Path | None) -> jobs.Job:
        if cell.group != GROUP:
            return super().new_job(cell, shared)
        return OwnLayerJob(cell, self.graph, self.entrants[cell.backend].reading.opened())
