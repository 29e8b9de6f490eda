"""Derived data that lives, and dies, with the object it was derived from."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from gnn_impls.compat.torch import has_memory, stored_entries

T = TypeVar("T")


class HasCache:
    def __init__(self) -> None:
        self._cache: dict[object, Any] = {}

    def cached(self, key: object, build: Callable[[], T]) -> T:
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
    with torch.inference_mode(False), torch.set_grad_enabled(False):
        return build()


def tensor_bytes(layout: object) -> int:
    """The bytes of the tensors and arrays that `layout` holds, counting shared memory once."""
    pending: list[Any] = [layout]
    sizes, seen = {}, set()
    while pending:
        item = pending.pop()
        form = item.layout if isinstance(item, Tensor) else None
        if form is torch.strided and item.numel() and has_memory(item):
            sizes[item.untyped_storage().data_ptr()] = item.untyped_storage().nbytes()
        elif isinstance(item, np.ndarray):
            sizes[item.ctypes.data] = max(item.nbytes, sizes.get(item.ctypes.data, 0))
        elif form is torch.sparse_coo:
            pending += stored_entries(item)
        elif form in (torch.sparse_csr, torch.sparse_bsr):
            pending += [item.values(), item.col_indices(), item.crow_indices()]
        elif form in (torch.sparse_csc, torch.sparse_bsc):
            pending += [item.values(), item.row_indices(), item.ccol_indices()]
        elif id(item) not in seen and not (callable(item) or isinstance(item, ModuleType)):
            seen.add(id(item))
            pending += getattr(item, "__dict__", {}).values()
            if isinstance(item, dict | tuple | list):
                pending += item.values() if isinstance(item, dict) else item
    return sum(sizes.values())


class _Attributes:
    """The oldest pickled graphs name this class."""
