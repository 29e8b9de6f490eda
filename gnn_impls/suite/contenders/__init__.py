"""Everything that can be timed: the back ends, `auto`, PyG's paths and the floor."""

from gnn_impls.backends import registry
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.contenders.base import Contender, problem_of
from gnn_impls.suite.contenders.ours import Auto, Floor, NamedBackend, OwnLayer
from gnn_impls.suite.contenders.peers import Pyg, PygCompiled, PygSparse

__all__ = ["Contender", "OwnLayer", "find", "names", "of", "problem_of"]

_OTHERS = {each.name: each for each in (Auto(), Pyg(), PygSparse(), PygCompiled(), Floor())}


def names() -> list[str]:
    return [*registry.backend_names(), *_OTHERS]


def find(name: str) -> Contender:
    if name not in names():
        raise ValueError(f"{name!r} is not a known back end: choose {', '.join(names())}")
    return _OTHERS.get(name) or NamedBackend(name)


def of(cell: Cell) -> Contender:
    """A user's layer is known only to the run that it was given to."""
    return OwnLayer(cell.backend) if cell.group == OwnLayer.group else find(cell.backend)
