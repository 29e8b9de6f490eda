"""Derived data that lives, and dies, with the object it was derived from."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch

T = TypeVar("T")


class HasCache:
    def __init__(self) -> None:
        self._cache: dict[Hashable, Any] = {}

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return what `build` gave the first time `key` was asked for."""
        if key not in self._cache:
            self._cache[key] = _outside_autograd(build)
        return self._cache[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}}


def _outside_autograd(build: Callable[[], T]) -> T:
    """Build tensors that hold no autograd graph and, unlike inference tensors, can join one."""
    if not (torch.is_grad_enabled() or torch.is_inference_mode_enabled()):
        return build()
    with torch.inference_mode(False), torch.no_grad():
        return build()


class _Attributes:
    """Graphs that version 0.1.0 pickled name this class."""
