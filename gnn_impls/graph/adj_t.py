"""Read PyG's `adj_t`, a torch sparse tensor or a `SparseTensor` with a row per target."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gnn_impls.compat.torch import stored_entries


def is_adj_t(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.layout != torch.strided
    return hasattr(value, "to_torch_sparse_coo_tensor")


def pattern(adj_t: Any) -> tuple[str, Sequence[Tensor]]:
    """The name of its form, and the tensors that say where it has entries. Nothing is copied."""
    if not isinstance(adj_t, Tensor):
        return "csr", adj_t.csr()[:2]
    if adj_t.layout == torch.sparse_csr:
        return "csr", (adj_t.crow_indices(), adj_t.col_indices())
    if adj_t.layout == torch.sparse_csc:
        return "csc", (adj_t.ccol_indices(), adj_t.row_indices())
    return "coo", stored_entries(adj_t.to_sparse_coo())[:1]


def values(adj_t: Any) -> Tensor | None:
    """The value of each edge of `edge_index`."""
    if not isinstance(adj_t, Tensor):
        return adj_t.storage.value()
    if adj_t.layout in (torch.sparse_csr, torch.sparse_csc):
        return adj_t.values()
    return stored_entries(adj_t.to_sparse_coo())[1]


def edge_index(form: str, parts: Sequence[Tensor]) -> Tensor:
    """[2, E] sources and targets, from what `pattern` gave."""
    if form == "coo":
        return parts[0].flip(0)
    offsets, others = parts
    owners = torch.repeat_interleave(offsets.diff(), output_size=len(others))
    return torch.stack([others, owners] if form == "csr" else [owners, others])


def as_gcn_norm_takes_it(value: Any, dtype: torch.dtype) -> Any:
    """PyG's `gcn_norm` refuses a CSC matrix and one of integers."""
    if not isinstance(value, Tensor) or value.layout == torch.strided:
        return value
    value = value.to_sparse_csr() if value.layout == torch.sparse_csc else value
    return value if value.is_floating_point() else value.to(dtype)
