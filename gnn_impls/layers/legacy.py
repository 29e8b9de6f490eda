"""Open layers that version 0.1.0 pickled, when they were not yet subclasses of PyG's."""

from typing import Any

import torch


def completed(layer: Any, state: dict[str, Any]) -> dict[str, Any]:
    """`state`, with the attributes of PyG's class that it lacks at their defaults."""
    if "inspector" in state:
        return state
    ours: Any = next(cls for cls in type(layer).__mro__ if cls.__module__.startswith("gnn_impls."))
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        ours.__init__(layer, 1, 1)
    defaults = dict(vars(layer))
    vars(layer).clear()
    members = {name: defaults[name] | state[name] for name in ("_modules", "_parameters")}
    if "res" in state or "res" in members["_modules"]:
        members["_parameters"].pop("res")
    return defaults | state | members
