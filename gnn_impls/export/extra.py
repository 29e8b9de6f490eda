"""The packages of the `onnx` extra."""

from importlib import import_module
from types import ModuleType


def require(package: str) -> ModuleType:
    try:
        return import_module(package)
    except ImportError as error:
        raise ValueError(
            f"this needs {package}, which failed to import ({error}). Install the onnx extra: "
            'pip install ".[onnx]" in a checkout of gnn-impls'
        ) from error
