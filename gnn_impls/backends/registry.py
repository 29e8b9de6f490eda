"""Back ends by name: ours, those of installed packages, and those registered in code."""

import functools
from importlib.metadata import EntryPoint, entry_points
from typing import TypeVar

import torch

from gnn_impls.backends.protocol import Backend, BackendUnavailable

ENTRY_POINT_GROUP = "gnn_impls.backends"
BUILT_IN = {
    "article": "gnn_impls.backends.article:Article",
    "dense": "gnn_impls.backends.dense:Dense",
    "coo": "gnn_impls.backends.coo:Coo",
    "csr": "gnn_impls.backends.csr:Csr",
    "torch_sparse": "gnn_impls.backends.torch_sparse:TorchSparse",
    "edge_list": "gnn_impls.backends.edge_list:EdgeList",
    "fused_cpu": "gnn_impls.backends.fused_cpu:FusedCpu",
    "fused_gpu": "gnn_impls.backends.fused_gpu:FusedGpu",
}
RESERVED = {*BUILT_IN, "auto", "floor", "pyg", "pyg_sparse", "pyg_compiled"}

B = TypeVar("B", bound=type[Backend])
_loaded: dict[str, Backend] = {}


def register_backend(cls: B) -> B:
    """Class decorator: make a `Backend` subclass usable under its `name`."""
    if not (isinstance(cls, type) and issubclass(cls, Backend)):
        raise ValueError(f"a back end must be a subclass of gnn_impls.Backend, got {cls!r}")
    name = getattr(cls, "name", None)
    if not isinstance(name, str) or not name:
        raise ValueError(f"the back end {cls.__name__} needs a `name`")
    if name in RESERVED:
        raise ValueError(f"the back end name {name!r} is taken by gnn-impls")
    _loaded[name] = cls()
    return cls


def installed_names() -> list[str]:
    """The back ends that any process finds: ours, and those of entry points."""
    return list(_entry_points())


def backend_names() -> list[str]:
    """Every known back end, whether or not it can run here."""
    return list(dict.fromkeys([*_entry_points(), *_loaded]))


def check_backend_name(name: str) -> None:
    if name != "auto" and name not in _loaded and name not in _entry_points():
        raise ValueError(f"unknown back end {name!r}: choose auto, {', '.join(backend_names())}")


def get_backend(name: str) -> Backend:
    if name not in _loaded:
        check_backend_name(name)
        try:
            _loaded[name] = _entry_points()[name].load()()
        except Exception as error:  # one broken package must not take the others down
            raise BackendUnavailable(f"back end {name!r} failed to load: {error!r}") from error
    return _loaded[name]


def why_unavailable(name: str, device: torch.device, model: str | None = None) -> str | None:
    check_backend_name(name)
    try:
        backend = get_backend(name)
        return backend.refusal(model, device) if model else backend.unavailable(device)
    except BackendUnavailable as error:
        return str(error)
    except Exception as error:  # a plug-in's own check may raise anything
        return f"asking whether it can run raised {error!r}"


def devices() -> list[str]:
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return ["cpu", *(name for name, present in found.items() if present)]


def available_backends(device: torch.device | str | None = None) -> list[str]:
    """The names of the back ends that can run on `device`, or on any device of this machine."""
    places = [torch.device(each) for each in (devices() if device is None else [device])]
    return [
        name
        for name in backend_names()
        if any(why_unavailable(name, place) is None for place in places)
    ]


@functools.cache
def _entry_points() -> dict[str, EntryPoint]:
    ours = {name: EntryPoint(name, home, ENTRY_POINT_GROUP) for name, home in BUILT_IN.items()}
    theirs = entry_points(group=ENTRY_POINT_GROUP)
    return ours | {point.name: point for point in theirs if point.name not in RESERVED}
