"""Back ends from a user's own Python file."""

import hashlib
import importlib.util
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from gnn_impls.backends import Backend, register_backend


def load_plugins(paths: Iterable[str] | None) -> list[str]:
    """Run each file, register every named `Backend` that it defines, and return the names."""
    return [name for path in paths or () for name in _load(Path(path).resolve())]


def _load(path: Path) -> list[str]:
    name = f"gnn_impls_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise ValueError(f"the plug-in {path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for the modules that stand beside it
    try:
        with redirect_stdout(sys.stderr):
            spec.loader.exec_module(module)
            names = [register_backend(cls).name for cls in _named_backends(module)]
    except (Exception, SystemExit) as error:
        raise ValueError(f"the plug-in {path} raised {type(error).__name__}: {error}") from error
    if not names:
        raise ValueError(f"the plug-in {path} defines no gnn_impls.Backend subclass with a `name`")
    return names


def _named_backends(module: ModuleType) -> list[type[Backend]]:
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    own = [cls for cls in classes if cls.__module__ == module.__name__]
    return [cls for cls in own if issubclass(cls, Backend) and "name" in vars(cls)]
