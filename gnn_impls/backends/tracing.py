"""Support for `torch.compile`. Imported only while it traces, since this loads the compiler.

Layouts depend on the data, so they cannot be traced. They are built for real while tracing, and
the traced code then finds them in the graph's cache.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from gnn_impls.backends import dispatch
from gnn_impls.graph import Edges, Graph

T = TypeVar("T")


@torch.compiler.assume_constant_result
def build_layouts(edges: Edges, *request: Any) -> bool:
    dispatch.prepare(Graph(edges), dispatch.Request(*request))
    return True


@torch.compiler.assume_constant_result
def build_weighted(graph: Graph, *request: Any) -> bool:
    dispatch.prepare(graph, dispatch.Request(*request))
    return True


@torch.compiler.disable(reason="tracing this layer needs a gnn_impls.Graph and torch 2.13")
def eagerly(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)
