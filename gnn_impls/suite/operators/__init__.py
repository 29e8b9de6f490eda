"""All that the suite knows of each layer: its reference, its cases and its set-up in PyG."""

from importlib import import_module

from gnn_impls.suite.catalog import find_model
from gnn_impls.suite.operators.base import Operator


def find_operator(name: str) -> Operator:
    """The `OPERATOR` of the module that has the model's name."""
    find_model(name)
    return import_module(f"{__name__}.{name}").OPERATOR
