"""The graphs of a run: generated, named or the user's own, each built once for all its cells."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gnn_impls.aggregations.request import Request
from gnn_impls.aggregations.weighted_sum import WeightedSum, weighted_edges
from gnn_impls.data import datasets, generators
from gnn_impls.data.files import ReadOptions, read_graph
from gnn_impls.graph import Graph, NegativeDegree
from gnn_impls.suite import contenders, jobs
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan.predict import Prediction, predict


@dataclass(frozen=True)
class NamedGraph:
    name: str
    family: str
    graph: Graph
    description: str
    no_gcn: str | None = None  # why GCN cannot run on it

    def facts(self) -> dict[str, Any]:
        graph = self.graph
        sizes = {"nodes": graph.num_nodes, "edges": graph.num_edges, "density": graph.density}
        return {"family": self.family, **sizes}

    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(self.graph.num_nodes).encode())
        for tensor in (self.graph.edge_index, self.graph.edge_weight):
            if tensor is not None:
                digest.update(tensor.flatten().numpy().data)
        return digest.hexdigest()

    def refusal(self, cell: Cell) -> str | None:
        if self.no_gcn and MODELS[cell.model].weighted:
            return self.no_gcn
        return contenders.of(cell).refusal(cell)

    def predict(self, cell: Cell) -> Prediction | None:
        return predict(cell, self.graph)

    def new_job(self, cell: Cell, shared: Path | None) -> jobs.Job:
        return jobs.new_job(cell, self.graph, shared)


class PlainGraph(NamedGraph):
    """A graph from the driver of another revision, which shares no class with this one."""

    @staticmethod
    def parts(named: NamedGraph) -> dict[str, Any]:
        graph = named.graph
        edges = graph.edge_index, graph.num_nodes, graph.edge_weight
        return {"name": named.name, "family": named.family, "edges": edges, "no_gcn": named.no_gcn}

    @classmethod
    def of(cls, parts: dict[str, Any]) -> "PlainGraph":
        graph = Graph.from_edge_index(*parts["edges"])
        return cls(parts["name"], parts["family"], graph, "", parts["no_gcn"])

    def refusal(self, cell: Cell) -> str | None:
        has_job = cell.variant in jobs.JOBS.get(cell.task, ())
        if not (has_job and cell.model in MODELS and cell.backend in contenders.names()):
            return "this revision has no such benchmark"
        return super().refusal(cell)


def is_built_in(name: str) -> bool:
    return name.lower() in datasets.NAMES or generators.family_of(name) is not None


def built_in(name: str) -> NamedGraph:
    if family := generators.family_of(name):
        return NamedGraph(name, family, generators.generate(name), "generated")
    return NamedGraph(name.lower(), "dataset", datasets.load_graph(name), "a named data set")


def resolve(text: str, options: ReadOptions = ReadOptions()) -> NamedGraph:  # noqa: B008
    """What a user typed: a file, a named data set, or the name of a generated graph."""
    path = Path(text).expanduser()
    if is_built_in(text) and not path.is_file():
        if options != ReadOptions():
            raise ValueError(f"the flags for reading a file do not apply to the graph {text}")
        return built_in(text)
    if not path.exists():
        raise ValueError(
            f"{text}: no such file. Nor is it a named data set ({', '.join(datasets.NAMES)}) "
            f"or a generated graph (such as {generators.EXAMPLES})"
        )
    read = read_graph(path, options)
    no_gcn = negative_degree(read.graph, read.labels, "--ignore-weights")
    name = path.name.encode(errors="backslashreplace").decode()  # it may not be UTF-8
    return NamedGraph(name, "file", read.graph, read.description, no_gcn)


def negative_degree(graph: Graph, labels: Any, remedy: str) -> str | None:
    """Why the default GCN layer refuses this graph's weights, if it does."""
    if graph._weight is None or (graph._weight >= 0).all():
        return None
    as_gcn = Request(
        kind=WeightedSum,
        backend="auto",
        dtype=torch.float32,
        self_loops=True,
        normalize="symmetric",
        weighted=True,
    )
    try:
        weighted_edges(graph, as_gcn).degrees()
    except NegativeDegree as error:
        return (
            f"the weights give node {labels[error.node]} a negative degree ({error.degree:.4g}), "
            f"which GCN cannot normalise by: {remedy} runs it without them"
        )
    return None
