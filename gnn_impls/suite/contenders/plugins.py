"""Back ends and layers from a user's own Python file."""

import ast
import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import product
from pathlib import Path
from types import ModuleType

import cloudpickle
from torch import nn

from gnn_impls.backends import Backend, register_backend


def load_plugins(paths: Iterable[str] | None) -> list[str]:
    """Run each file, register every named `Backend` that it defines, and return the names."""
    return [name for path in paths or () for name in _load(Path(path).resolve())]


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
            files[path] = module = _run_file(path, "the file")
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


def source_files(plugin: Path) -> set[Path]:
    """The plug-in, and each module or package beside it that it imports, however indirectly."""
    found, pending = set(), [plugin]
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            for name, suffix in product(_imported_names(path), [".py", *EXTENSION_SUFFIXES]):
                pending += plugin.parent.glob(f"{name}{suffix}")
                pending += plugin.parent.glob(f"{name}/**/*{suffix}")
    return found


def _imported_names(path: Path) -> set[str]:
    """Read from the source, since an import inside a function runs only in a worker."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # a compiled module, or a file that nothing can import
        return set()
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom(module=str(name)):
                names.append(name)
            case ast.Call(args=[ast.Constant(str(name))]) if "import" in ast.unparse(node.func):
                names.append(name)
    return set(filter(str.isidentifier, (name.partition(".")[0] for name in names)))


def _run_file(path: Path, title: str) -> ModuleType:
    """Import a user's file. An error calls it by that `title`."""
    name = f"gnn_impls_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise ValueError(f"{title} {path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for the modules that stand beside it
    with _blamed(f"{title} {path}"):
        spec.loader.exec_module(module)
    return module


@contextmanager
def _blamed(culprit: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise ValueError(f"{culprit} raised {type(error).__name__}: {error}") from error


def _load(path: Path) -> list[str]:
    module = _run_file(path, "the plug-in")
    with _blamed(f"the plug-in {path}"):
        names = [register_backend(cls).name for cls in _named_backends(module)]
    if not names:
        raise ValueError(f"the plug-in {path} defines no gnn_impls.Backend subclass with a `name`")
    return names


def _named_backends(module: ModuleType) -> list[type[Backend]]:
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    own = [cls for cls in classes if cls.__module__ == module.__name__]
    return [cls for cls in own if issubclass(cls, Backend) and "name" in vars(cls)]
