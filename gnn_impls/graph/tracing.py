"""Show a cache to `torch.compile`. Imported only while it traces, since this loads the compiler."""

from typing import Any

import torch


@torch.compiler.assume_constant_result
def expose(owner: Any, is_tuple: bool, *parts: Any) -> str:
    """Name an attribute of `owner._traced` that holds the entry, or "" if there is no entry.

    The compiler copies a dict when it first meets it, and would miss a later layer's layout.
    """
    key = parts if is_tuple else parts[0]
    if key not in owner._cache:
        return ""
    name = f"entry{list(owner._cache).index(key)}"
    setattr(owner._traced, name, owner._cache[key])
    return name
