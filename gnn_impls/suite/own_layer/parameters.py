"""Give a layer's parameters the roles of ours, going by their shapes alone."""

import itertools
import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnn_impls.suite.equivalence.errors import Tensors
from gnn_impls.suite.own_layer.calling import by_parameter

# The orders in which a tensor may hold its Heads, Channels, Features, and a vector's 2 halves.
_WEIGHTS = ("HCF", "FHC", "HFC")
_JOINED = ("H2C", "2HC", "2CH")
_HALVES = ("HC", "CH")
# What tells the parameters of one head from the next's: a number, or the name of their module.
_NUMBERS, _OWNER = r"[0-9]+", r"^[^.]+(?=\.)"


class Binding(NamedTuple):
    """Where each of our parameters stands among the layer's own, laid end to end."""

    model: str
    heads: int
    channels: int
    concat: bool
    places: Tensors  # by the name of our parameter
    spare: tuple[str, ...]  # the layer's parameters that have no role

    @property
    def width(self) -> int:
        """Of the output."""
        return self.channels * (self.heads if self.concat else 1)

    def tensors(self, values: Tensor) -> Tensors:
        found = {name: values[places] for name, places in self.places.items()}
        if "bias" in found:
            found["bias"] = found["bias"].mean(0)  # heads that are averaged may each have one
        return found

    def shares_vector(self) -> bool:
        places = self.places.get("att_src")
        return places is not None and places.unique().numel() < places.numel()


Roles = tuple[Tensors, set[str]]  # some places, and the groups that they use


def bindings(layer: nn.Module, width: int, out: int, model: str | None) -> list[Binding]:
    """Every way to cast the parameters that leaves the fewest of them without a role."""
    places = by_parameter(layer, torch.arange(sum(map(Tensor.numel, layer.parameters()))))
    found = [*_cast(places, _NUMBERS, width, out, model)]
    if all(each.spare for each in found):
        found += _cast(places, _OWNER, width, out, model)
    fewest = min((len(each.spare) for each in found), default=0)
    return [each for each in found if len(each.spare) == fewest]


def _cast(
    places: Tensors, varying: str, width: int, out: int, model: str | None
) -> Iterator[Binding]:
    """Parameters of one shape form a group if their names differ only in what is `varying`."""
    members = defaultdict(list)
    for name, each in places.items():
        members[f"{re.sub(varying, '#', name)} {each.shape}"].append(name)
    groups = {key: torch.stack([places[name] for name in names]) for key, names in members.items()}
    for name, heads, channels in _shapes(groups, width, out, model):
        sizes = {"H": heads, "C": channels, "F": width, "2": 2}
        vectors: list[Roles] = [*_vectors(groups, sizes)] if name == "gat" else [({}, set())]
        roles = itertools.product(
            _weights(groups, sizes),
            vectors,
            _biases(groups, "lin.bias", {heads * channels}, (-1,)),
            _biases(groups, "bias", {heads * channels, out}, (-1, out)),
        )
        for parts in roles:
            used = [key for _, keys in parts for key in keys]
            if len(used) == len(set(used)):
                spare = tuple(each for key in members if key not in used for each in members[key])
                cast = {role: each for part, _ in parts for role, each in part.items()}
                yield Binding(name, heads, channels, heads * channels == out, cast, spare)


def _shapes(
    groups: Tensors, width: int, out: int, model: str | None
) -> Iterator[tuple[str, int, int]]:
    """Each model, number of heads and width of a head that could give `out` channels."""
    if model != "gat":
        yield "gcn", 1, out
    if model != "gcn":
        yield from (("gat", n, out // n) for n in range(1, out + 1) if out % n == 0)
        counts = {divmod(each.numel(), width * out) for each in groups.values()}
        yield from (("gat", n, out) for n, rest in sorted(counts) if n > 1 and not rest)


def _arranged(
    groups: Tensors, orders: tuple[str, ...], sizes: dict[str, int]
) -> Iterator[tuple[str, Tensor]]:
    """Each group that could hold its axes in one of the `orders`, turned to the first of them."""
    for key, places in groups.items():
        seen: list[Tensor] = []
        for order in orders:
            shape = [sizes[axis] for axis in order]
            own, cuts = ({1, *itertools.accumulate(s, operator.mul)} for s in (places.shape, shape))
            if places.numel() == math.prod(shape) and own <= cuts:
                turned = places.view(shape).permute([order.index(axis) for axis in orders[0]])
                if not any(map(turned.equal, seen)):
                    seen.append(turned)
                    yield key, turned


def _weights(groups: Tensors, sizes: dict[str, int]) -> Iterator[Roles]:
    for key, places in _arranged(groups, _WEIGHTS, sizes):
        yield {"lin.weight": places.flatten(0, 1)}, {key}


def _vectors(groups: Tensors, sizes: dict[str, int]) -> Iterator[Roles]:
    """Joined or in two halves, and one for each head or one for all."""
    for heads in dict.fromkeys([sizes["H"], 1]):
        own = sizes | {"H": heads}
        pairs = [
            [(key, places[:, first]), (key, places[:, 1 - first])]
            for key, places in _arranged(groups, _JOINED, own)
            for first in (0, 1)
        ]
        halves = itertools.permutations(_arranged(groups, _HALVES, own), 2)
        pairs += [[one, other] for one, other in halves if one[0] != other[0]]
        for (first, source), (second, target) in pairs:
            source, target = (each.expand(1, sizes["H"], -1) for each in (source, target))
            yield {"att_src": source, "att_dst": target}, {first, second}


def _biases(groups: Tensors, role: str, counts: set[int], shape: tuple[int, ...]) -> list[Roles]:
    fitting = {key: places for key, places in groups.items() if places.numel() in counts}
    return [({}, set()), *(({role: places.view(shape)}, {key}) for key, places in fitting.items())]
