"""Numba's private names. They serve only the cache, so without them each process compiles anew."""

import pickle
from typing import Any, NamedTuple


class Loaded(NamedTuple):
    """Stands in for a `numba.cfunc`."""

    address: int
    library: Any  # owns the code


def machine_code(function: Any) -> bytes | None:
    """A compiled `numba.cfunc` as bytes for `load`, or None."""
    try:
        return pickle.dumps((function.native_name, function._library.serialize_using_object_code()))
    except Exception:
        return None


def load(code: bytes) -> Loaded | None:
    """The function that `machine_code` saved, or None.

    Numba's own cache would first import all its implementations of Python and NumPy, which takes
    most of a second, and it trusts a damaged file.
    """
    try:
        from numba.core.compiler_lock import global_compiler_lock
        from numba.core.registry import cpu_target

        name, state = pickle.loads(code)
        with global_compiler_lock:
            library = cpu_target.target_context.codegen().unserialize_library(state)
            address = library.get_pointer_to_function(name)
        return Loaded(address, library) if address else None
    except Exception:
        return None
