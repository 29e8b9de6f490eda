"""Derived data that lives, and dies, with the object it was derived from."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch

T = TypeVar("T")


def made_to_last(build: Callable[[], T]) -> T:
    """Build tensors that hold no autograd graph and, unlike inference tensors, can join one."""
    if not (torch.is_grad_enabled() or torch.is_inference_mode_enabled()):
        return build()
    with torch.inference_mode(False), torch.no_grad():
        return build()


class _Attributes:
    """Cache entries again, as attributes, where `torch.compile` sees one added while it traces."""


class HasCache:
    def __init__(self) -> None:
        self._cache: dict[Hashable, Any] = {}
        self._traced = _Attributes()

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return what `build` gave the first time `key` was asked for."""
        if torch.compiler.is_dynamo_compiling():
            from gnn_impls.graph.tracing import expose

            name = expose(self, isinstance(key, tuple), *(key if isinstance(key, tuple) else [key]))
            return getattr(self._traced, name) if name else build()
        if key not in self._cache:
            self._cache[key] = made_to_last(build)
        return self._cache[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}, "_traced": _Attributes()}
