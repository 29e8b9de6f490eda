"""Graphs and layers from lists of numbers, as a user's own sweep and the named ones give them."""

from collections.abc import Sequence
from itertools import product

from gnn_impls.suite.catalog import find_model
from gnn_impls.suite.cells import Shape, default_shape, shapes_with

MEAN_DEGREE = 4  # as in Cora


def random_graphs(
    nodes: Sequence[int],
    degree: Sequence[float] = (MEAN_DEGREE,),
    density: Sequence[float] = (),
    families: Sequence[str] = ("uniform",),
) -> tuple[str, ...]:
    """The name of a graph for each combination. A `density` takes the place of the `degree`."""
    names = []
    for count, fill, family in product(nodes, density or degree, families):
        edges, room = round(fill * count * (count - 1 if density else 1)), count * (count - 1)
        asked = f"--nodes {count} with --{'density' if density else 'degree'} {fill:g}"
        if not edges:
            raise ValueError(f"{asked} leaves no edge")
        if edges > room:
            raise ValueError(f"{asked} needs {edges:,} edges, and there is room for {room:,}")
        names.append(f"{family}-n{count}-e{edges}")
    return tuple(dict.fromkeys(names))


def layers(
    models: Sequence[str], width: Sequence[int] = (), heads: Sequence[int] = ()
) -> tuple[Shape, ...]:
    """A layer for each combination. It takes `width` channels, and gives as many over all heads."""
    if heads and not any(find_model(model).heads for model in models):
        raise ValueError(f"--heads needs a model with attention, unlike {' and '.join(models)}")
    shapes: list[Shape] = []
    for usual in map(default_shape, models):
        counts = heads if heads and find_model(usual.model).heads else [usual.heads]
        for channels, count in product(width or [usual.in_channels], counts):
            if channels % count:
                raise ValueError(
                    f"{usual.model} cannot share a width of {channels} among {count} heads: "
                    "make --width a multiple of --heads"
                )
            sizes = {"in_channels": channels, "out_channels": channels // count, "heads": count}
            shapes += shapes_with(dict(sizes), [usual.model])
    return tuple(dict.fromkeys(shapes))
