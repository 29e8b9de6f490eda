"""Read and set a layer's parameters, and give them the roles of ours, going by their shapes."""

import itertools
import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnn_impls.suite.equivalence.errors import Tensors

# The orders in which a tensor may hold its Heads, Channels, Features, and a vector's 2 halves.
_WEIGHTS = ("HCF", "FHC", "HFC")
_JOINED = ("H2C", "2HC", "2CH")
_HALVES = ("HC", "CH")
# What tells the parameters of one head from the next's: a number, or the name of their module.
_NUMBERS, _OWNER = r"[0-9]+", r"^[^.]+(?=\.)"


class Built(nn.Module):
    """A layer whose constructor takes the graph. Its weights stay when it is built for another."""

    def __init__(self, build: Callable[[Tensor], nn.Module], layer: nn.Module) -> None:
        super().__init__()
        self.build, self.layer = build, layer
        # A parameter that is not trained is the graph.
        self.fixed = {name for name, each in layer.named_parameters() if not each.requires_grad}
        self.graph: Tensor | None = None

    def on(self, graph: Tensor) -> nn.Module:
        if graph is not self.graph:
            every = self.layer.named_parameters(remove_duplicate=False)
            kept = {name: each for name, each in every if name not in self.fixed}
            self.layer = self.build(graph).to(next(iter(kept.values()))).train(self.training)
            self.layer.load_state_dict(kept, strict=False, assign=True)
            self.graph = graph
        return self.layer


def weights_of(layer: nn.Module) -> Tensors:
    """The parameters that need a role. A PReLU's slope belongs to the activation."""
    layer, fixed = (layer.layer, layer.fixed) if isinstance(layer, Built) else (layer, set())
    slopes = {f"{name}.weight" for name, each in layer.named_modules() if type(each) is nn.PReLU}
    return {name: each for name, each in layer.named_parameters() if name not in fixed | slopes}


def leaves(x: Tensor, layer: nn.Module) -> Tensors:
    """The tensors that get a gradient, by the name of that gradient."""
    return {f"gradient of {name}": each for name, each in ({"x": x} | weights_of(layer)).items()}


def by_parameter(layer: nn.Module, values: Tensor) -> Tensors:
    """Cut `values`, which are all the weights end to end, into the layer's shapes."""
    named = weights_of(layer)
    parts = values.split([each.numel() for each in named.values()])
    return {name: part.view(named[name].shape) for name, part in zip(named, parts, strict=True)}


def fill(layer: nn.Module, values: Tensor) -> None:
    named = weights_of(layer)
    for name, part in by_parameter(layer, values).items():
        named[name].requires_grad_().detach().copy_(part)


def drawn(layer: nn.Module, seed: int) -> Tensor:
    """Values for all weights, none near zero, since a zero bias hides where it is added."""
    generator, parts = torch.Generator().manual_seed(seed), []
    for each in weights_of(layer).values():
        noise = torch.empty(each.numel(), dtype=torch.float32).uniform_(-1, 1, generator=generator)
        parts.append((noise + noise.sign() / 4) * (3 / max(1, 1, *each.shape)) ** 0.5 * 0.7)
    return torch.cat(parts).double().round(decimals=3)  # so that a verdict can print them


class Binding(NamedTuple):
    """Where each of our parameters stands among the layer's own, laid end to end."""

    model: str
    heads: int
    channels: int
    concat: bool
    places: Tensors  # by the name of our parameter
    spare: tuple[str, ...]  # the layer's parameters that have no role
    adds_input: int = 0  # if it has a skip connection without weights, the width of the input

    @property
    def width(self) -> int:
        """Of the output."""
        return self.channels * (self.heads if self.concat else 1)

    def tensors(self, values: Tensor) -> Tensors:
        found = {name: values[places] for name, places in self.places.items()}
        if inputs := self.adds_input:
            found["res.weight"] = torch.eye(inputs).to(values).repeat(1, self.width // inputs, 1)
        # Heads that are averaged may each have their own of these.
        return found | {name: found[name].mean(0) for name in found.keys() & {"bias", "res.weight"}}

    def without_spare(self, values: Tensor) -> Tensor:
        used = torch.cat([each.flatten() for each in self.places.values()])
        return torch.zeros_like(values).index_put_((used,), values[used])

    def shares_vector(self) -> bool:
        places = self.places.get("att_src", self.places.get("att"))
        return places is not None and places.unique().numel() < places.numel()


Roles = tuple[Tensors, set[str]]  # some places, and the groups that they use
_NONE: Roles = {}, set()


def bindings(layer: nn.Module, width: int, out: int, models: list[str]) -> list[Binding]:
    """Every way to cast the parameters that leaves the fewest of them without a role."""
    places = by_parameter(layer, torch.arange(sum(map(Tensor.numel, weights_of(layer).values()))))
    found = [each for model in models for each in _cast(places, _NUMBERS, width, out, model)]
    if all(each.spare for each in found):
        found += [each for model in models for each in _cast(places, _OWNER, width, out, model)]
    fewest = min((len(each.spare) for each in found), default=0)
    found = [each for each in found if len(each.spare) == fewest]
    may_add = [each for each in found if each.model != "gcn" and width in (out, each.channels)]
    return found + [_adding_input(each, places, width) for each in may_add]


def _adding_input(binding: Binding, places: Tensors, width: int) -> Binding:
    """With `out + x`. A layer may still hold the linear map that it would use at other widths."""
    cast = dict(binding.places)
    skip = cast.pop("res.weight", torch.tensor(-1))
    unused = tuple(name for name, each in places.items() if torch.isin(each, skip.flatten()).any())
    return binding._replace(places=cast, spare=binding.spare + unused, adds_input=width)


def _cast(places: Tensors, varying: str, width: int, out: int, model: str) -> Iterator[Binding]:
    """Parameters of one shape form a group if their names differ only in what is `varying`."""
    members = defaultdict(list)
    for name, each in places.items():
        members[f"{re.sub(varying, '#', name)} {each.shape}"].append(name)
    groups = {key: torch.stack([places[name] for name in names]) for key, names in members.items()}
    joined = [(n, out // n) for n in range(1, out + 1) if out % n == 0]
    counts = {divmod(each.numel(), width * out) for each in groups.values()}
    averaged = [(n, out) for n, rest in sorted(counts) if n > 1 and not rest]
    for heads, channels in [(1, out)] if model == "gcn" else joined + averaged:
        casts = [_NONE]
        for choices in _roles(groups, {"H": heads, "C": channels, "F": width, "2": 2}, out, model):
            casts = [(a | b, x | y) for a, x in casts for b, y in choices if not x & y]
        for cast, used in casts:
            spare = tuple(each for key in members if key not in used for each in members[key])
            if "lin_r.weight" in cast or "lin_r.bias" not in cast:
                yield Binding(model, heads, channels, heads * channels == out, cast, spare)


def _roles(groups: Tensors, sizes: dict[str, int], out: int, model: str) -> Iterator[list[Roles]]:
    """For each parameter of our layer, the groups that could stand for it."""
    inner, lin = sizes["H"] * sizes["C"], "lin_l" if model == "gatv2" else "lin"
    if model != "gcn":
        yield [*_vectors(groups, sizes, model)]
    yield _weights(groups, f"{lin}.weight", sizes)
    if model == "gatv2":
        yield [_NONE, *_weights(groups, "lin_r.weight", sizes)]
        yield _biases(groups, "lin_r.bias", {inner}, (-1,))
    if model != "gcn":
        shapes = [sizes | {"H": heads, "C": out} for heads in {1, inner // out}]
        skips = (each for shape in shapes for each in _arranged(groups, _WEIGHTS, shape))
        yield [_NONE, *(({"res.weight": places}, {key}) for key, places in skips)]
    yield _biases(groups, f"{lin}.bias", {inner}, (-1,))
    yield _biases(groups, "bias", {inner, out}, (-1, out))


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


def _weights(groups: Tensors, role: str, sizes: dict[str, int]) -> list[Roles]:
    return [({role: each.flatten(0, 1)}, {key}) for key, each in _arranged(groups, _WEIGHTS, sizes)]


def _biases(groups: Tensors, role: str, counts: set[int], shape: tuple[int, ...]) -> list[Roles]:
    fitting = {key: places for key, places in groups.items() if places.numel() in counts}
    return [_NONE, *(({role: places.view(shape)}, {key}) for key, places in fitting.items())]


def _vectors(groups: Tensors, sizes: dict[str, int], model: str) -> Iterator[Roles]:
    """One for each head or one for all. GAT's is joined or in two halves."""
    groups = {key: places for key, places in groups.items() if "bias" not in key}
    for heads in dict.fromkeys([sizes["H"], 1]):
        own = sizes | {"H": heads}
        singles = [*_arranged(groups, _HALVES, own)]
        pairs = [
            {"att_src": (key, places[:, first]), "att_dst": (key, places[:, 1 - first])}
            for key, places in _arranged(groups, _JOINED, own)
            for first in (0, 1)
        ]
        halves = itertools.permutations(singles, 2)
        pairs += [{"att_src": one, "att_dst": other} for one, other in halves if one[0] != other[0]]
        for cast in pairs if model == "gat" else [{"att": each} for each in singles]:
            key, places = next(iter(cast.values()))
            # A last axis holds channels. As heads of one channel, unsummed scores would pass.
            is_one_row = heads > 1 and sizes["C"] == 1 and places[1, 0] - places[0, 0] == 1
            if not (is_one_row and groups[key].shape[-1] > 1):
                roles = {role: each.expand(1, sizes["H"], -1) for role, (_, each) in cast.items()}
                yield roles, {key for key, _ in cast.values()}
