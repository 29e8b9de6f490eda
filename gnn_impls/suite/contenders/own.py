"""A user's own layer, as a contender and from a file."""

import inspect
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import cloudpickle
from torch import nn

from gnn_impls.suite.cells import Cell
from gnn_impls.suite.contenders.base import Contender
from gnn_impls.suite.contenders.plugins import run_file

GROUP = "layer"


class OwnLayer(Contender):
    group = GROUP

    def __init__(self, name: str) -> None:
        self.name = name

    def refusal(self, cell: Cell) -> str | None:
        if cell.dtype not in ("float32", "float64"):
            return "your own layer is checked only in float32 and float64"
        return super().refusal(cell)


def load_layers(texts: list[str], widths: tuple[int, int]) -> dict[str, Callable[..., nn.Module]]:
    """Layers from `FILE:NAME` or `FILE:NAME(arguments)`. A bare class gets the `widths`.

    Arguments that name `adj` or `edge_index` give a function that builds the layer from a graph.
    """
    layers, files = {}, {}
    for text in texts:
        if not (parts := re.fullmatch(r"(.+?):\s*(\w+)(\(.*\))?", text.strip())):
            raise ValueError(
                f"--layer takes FILE:NAME, such as 'gat.py:MyGAT(16, 8)', got {text!r}"
            )
        path, name, arguments = Path(parts[1]).expanduser().resolve(), parts[2], parts[3] or ""
        if path not in files:
            files[path] = module = run_file(path, "the file")
            cloudpickle.register_pickle_by_value(module)  # or each worker would have to run it
        names = vars(files[path])
        if name not in names:
            raise ValueError(f"{path} defines no {name}")
        if not (arguments or isinstance(names[name], nn.Module)):
            arguments = str(widths) if _needed(names[name]) else "()"
        call = name + arguments
        try:
            graphs = {"adj", "edge_index"} & {*compile(call, "--layer", "eval").co_names}
            with redirect_stdout(sys.stderr):  # it is the user's own code, as the file is
                layer = eval(f"lambda {min(graphs)}: {call}" if graphs else call, names)
        except Exception as error:
            example = f"{parts[1]}:{name}({', '.join(_needed(names[name]))})"
            raise ValueError(
                f"{call} raised {type(error).__name__}: {error}. Give a value for each argument, "
                f"and adj for a graph, in --layer '{example}'"
            ) from error
        if not (graphs or isinstance(layer, nn.Module)):
            raise ValueError(f"{call} is a {type(layer).__name__}, not a torch.nn.Module")
        layers[text if name in layers else name] = layer
    return layers


def _needed(build: object) -> list[str]:
    parameters = inspect.signature(build).parameters.values() if callable(build) else ()
    named = (each for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD)
    return [each.name for each in named if each.default is each.empty]
