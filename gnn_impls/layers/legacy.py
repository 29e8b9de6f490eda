"""Open the layers that earlier releases pickled."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy

from gnn_impls.layers import linear


def completed(layer: Any, state: dict[str, Any]) -> dict[str, Any]:
    """The state of a layer that was not yet a subclass of PyG's, with what it lacks for that."""
    if "inspector" in state:
        return state
    if "normalize" in state:
        state["_loops_unnormalised"] = state["add_self_loops"] and not state["normalize"]
    ours: Any = next(cls for cls in type(layer).__mro__ if cls.__module__.startswith("gnn_impls."))
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        ours.__init__(layer, 1, 1)
    defaults = dict(vars(layer))
    vars(layer).clear()
    members = {name: defaults[name] | state[name] for name in ("_modules", "_parameters")}
    if "res" in state or "res" in members["_modules"]:
        members["_parameters"].pop("res")
    return defaults | state | members


class _Linear(nn.Module):
    """Such a layer's linear map. It becomes PyG's as it is loaded."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        nn.Module.__setstate__(self, state)
        for name in ("_initialize_hook", "_load_hook"):
            if name in state:
                vars(self).pop(name).remove()
        lin: Any = self
        lin.__class__ = pyg.Linear
        lin.in_channels = -1 if is_lazy(lin.weight) else lin.weight.shape[1]
        lin.weight_initializer, lin.bias_initializer = "glorot", None
        lin.register_parameter("bias", None)
        if is_lazy(lin.weight):
            lin._hook = lin.register_forward_pre_hook(lin.initialize_parameters)


class _LazyLinear(LazyModuleMixin, _Linear):
    """The same, for one that had not been called yet."""


vars(linear).update(Linear=_Linear, LazyLinear=_LazyLinear)  # where the pickles look for them
