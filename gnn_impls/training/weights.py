"""The stored form of a trained network. Every later release must open format 1."""

import os
from typing import Any

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from gnn_impls.layers import set_backend
from gnn_impls.models import GAT, GCN, DeepGAT, Network

FORMAT = 1
_NETWORKS: dict[str, type[Network]] = {"GCN": GCN, "GAT": GAT, "DeepGAT": DeepGAT}


def save_weights(model: Network, path: str | os.PathLike[str]) -> None:
    """Write the network's name, arguments and parameters. Back end and device are left out."""
    if type(model) not in _NETWORKS.values():
        raise ValueError(
            f"only {', '.join(_NETWORKS)} can be saved here, not {type(model).__name__}: use "
            "torch.save on its state_dict"
        )
    if any(map(is_lazy, model.parameters())):
        raise ValueError("the model has in_channels=-1 and no weights yet: call it once first")
    state = {name: value.cpu() for name, value in model.state_dict().items()}
    arguments = model.arguments | {"in_channels": state["convs.0.lin.weight"].shape[1]}
    stored = {
        "format": FORMAT,
        "model": type(model).__name__,
        # A NumPy number would not load with weights_only.
        "arguments": {name: np.asarray(value).item() for name, value in arguments.items()},
        "state_dict": state,
    }
    with open(path, "wb") as file:
        torch.save(stored, file)


def load_weights(path: str | os.PathLike[str], *, backend: str = "auto") -> Network:
    """The saved network, on the CPU and in eval mode. No code in the file is run."""
    stored = _read(path)
    try:
        with torch.device("meta"):  # allocates nothing before the shapes have been checked
            model = _NETWORKS[stored["model"]](**stored["arguments"])
        model.load_state_dict(stored["state_dict"], assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"{path} is damaged ({type(error).__name__}: {cause})") from error
    return set_backend(model, backend).eval()


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    foreign = f"{path} is not a weights file from `gnn-bench train --save-weights` or save_weights"
    with open(path, "rb") as file:
        try:
            stored = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # the unpickler raises almost anything on other bytes
            raise ValueError(f"{foreign}, or it is cut short") from error
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise ValueError(f"{foreign}. Load a bare state_dict into its model with load_state_dict")
    if stored["format"] != FORMAT:
        raise ValueError(
            f"{path} has format {stored['format']}, and this release reads format {FORMAT}: "
            "upgrade gnn-impls"
        )
    return stored
