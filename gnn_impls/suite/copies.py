"""A user's module is only ever run as a copy, here or in a worker's process."""

import copy
import hashlib
import io
import pickle
import random
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn

T = TypeVar("T")

UNSENDABLE = "cannot be sent to a worker's process"


def held_by(layer: nn.Module) -> Iterator[object]:
    """The attributes of its modules, and what their lists and dictionaries hold."""
    for module in layer.modules():
        for value in vars(module).values():
            value = [*value.values()] if isinstance(value, dict) else value
            yield from value if isinstance(value, list | tuple) else [value]


def copied(value: T, held: Iterable[object]) -> T:
    """Also if a tensor that it `held` has a history, such as a layer's last attention."""
    tensors = (each for each in held if isinstance(each, Tensor) and not each.is_leaf)
    return copy.deepcopy(value, {id(each): each.detach().clone() for each in tensors})


@contextmanager
def undisturbed(device: torch.device) -> Iterator[None]:
    """Keep every random state, and hide what the user's code prints."""
    states = random.getstate(), np.random.get_state()
    cards = [] if device.type == "cpu" else [device]
    try:
        with (
            torch.random.fork_rng(cards, device_type=device.type if cards else "cuda"),
            torch.inference_mode(False),
            torch.enable_grad(),
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
        ):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class Parcel(Generic[T]):
    """An object as bytes. Classes that no file holds, such as a notebook's, travel with it."""

    def __init__(self, value: T, name: str) -> None:
        self.name = name  # as an error calls it
        self.script = Path(getattr(sys.modules["__main__"], "__file__", "__main__")).stem
        # PyG generates a layer's `propagate` into a temporary module, which no worker could import.
        temporary = Path(tempfile.gettempdir())
        with ExitStack() as registered:
            for module in list(sys.modules.values()):
                file = getattr(getattr(module, "__spec__", None), "origin", None)
                if isinstance(file, str) and Path(file).parent == temporary:
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            with self._explained():
                _Pickler(buffer := io.BytesIO()).dump(value)
        self.pickled = buffer.getvalue()

    def opened(self) -> T:
        # PyG's Sequential imports the file that built it, which would run the program again.
        sys.modules.setdefault(self.script, sys.modules["__main__"])
        with self._explained():
            return pickle.loads(self.pickled)

    def fingerprint(self) -> str:
        return hashlib.sha256(self.pickled).hexdigest()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # an object's own way of pickling may raise anything
            raise ValueError(f"{self.name} {UNSENDABLE}: {error}") from error


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, torch.fx.GraphModule):
            return super().reducer_override(obj)
        # torch would trace it anew on loading, which breaks a model that `to_hetero` made.
        plain = type(type(obj).__name__, (nn.Module,), {"forward": type(obj).forward})
        return plain, (), {k: v for k, v in vars(obj).items() if not isinstance(v, torch.fx.Graph)}
