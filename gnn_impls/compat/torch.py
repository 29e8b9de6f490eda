"""What torch tells only through private names. If one is gone, `auto` runs PyG's own code."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import CheckpointFunction
from torch.utils.module_tracker import ModuleTracker

# torch 2.11 says this even to a caller who has opted out.
warnings.filterwarnings("ignore", "Sparse invariant checks are implicitly", module="gnn_impls")


def _find(path: str) -> Any:
    found: Any = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


_functorch_is_active = _find("_C._are_functorch_transforms_active")
_dispatch_modes = _find("_C._len_torch_dispatch_stack")
_exclusion_guard = _find("_C._SetExcludeDispatchKeyGuard")
_AUTOGRAD_KEYS = [
    _find(f"_C.DispatchKey.{name}") for name in ("AutogradFunctionality", "ADInplaceOrView")
]
_frame_callback = _find("_C._dynamo.eval_frame.get_eval_frame_callback")
_is_tracing = _find("_C._is_tracing") or torch.jit.is_tracing
_COMPILER = vars(torch.compiler)
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")
_GLOBAL_HOOKS = [_find(f"nn.modules.module._global_{name}") for name in _HOOKS]

SEES_TRANSFORMS = bool(
    _functorch_is_active and _dispatch_modes and hasattr(forward_ad, "_current_level")
)
HAS_AUTOGRAD_IN_OPS = None not in (_exclusion_guard, *_AUTOGRAD_KEYS)
_SEES_MEMBERS = vars(nn.Module()).keys() >= {"_parameters", "_modules"}
_SEES_GLOBAL_HOOKS = None not in _GLOBAL_HOOKS
_SEES_HOOKS = all(hasattr(nn.Module(), f"_{n}") for n in _HOOKS)


def is_transformed() -> bool:
    """Whether `torch.func` or a forward-mode derivative makes a tensor more than its values."""
    return SEES_TRANSFORMS and (forward_ad._current_level >= 0 or _functorch_is_active())


def is_intercepted() -> bool:
    """Whether a dispatch mode, such as `make_fx` or a FLOP counter, watches every torch call."""
    return SEES_TRANSFORMS and _dispatch_modes() > 0


def is_plain_eager() -> bool:
    """Whether torch runs each call at once on plain data, with nothing recording or compiling."""
    return not (
        torch.compiler.is_dynamo_compiling()
        or _COMPILER.get("_is_compiling_flag")
        or not (SEES_TRANSFORMS and _frame_callback)
        or _frame_callback() is not None
        or _dispatch_modes()
        or _functorch_is_active()
        or forward_ad._current_level >= 0
        or _is_tracing()
    )


def is_under_compiler() -> bool:
    """Whether this thread is inside `torch.compile`, even in a part that runs uncompiled."""
    return (
        torch.compiler.is_dynamo_compiling() or not _frame_callback or _frame_callback() is not None
    )


def keep_checkpoints_uncompiled() -> None:
    """Have the reentrant checkpoints around this uncompiled call repeat it uncompiled.

    A backward inside `torch.compile` would compile their second pass, which draws other masks.
    """
    frame = None if torch.is_grad_enabled() else inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code is CheckpointFunction.forward.__code__:
            ctx, function = frame.f_locals["ctx"], frame.f_locals["run_function"]
            if ctx.run_function is function:
                ctx.run_function = torch.compiler.disable(functools.partial(function))


def is_under_functorch() -> bool:
    return not SEES_TRANSFORMS or _functorch_is_active()


def is_exporting() -> bool:
    """Under torch 2.11's compiler, `torch.compiler.is_exporting()` is always true."""
    return getattr(torch.compiler, "_is_exporting_flag", True) and torch.compiler.is_exporting()


def may_have_hooks(module: Any, globally: bool = True) -> bool:
    """Whether calling `module` may do more than its `forward`.

    With `globally`, the hooks that are registered for all modules count too.
    """
    return bool(
        not _SEES_HOOKS
        or module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or (globally and (any(_GLOBAL_HOOKS) or not _SEES_GLOBAL_HOOKS))
    )


def global_hooks_only_watch() -> bool:
    """Whether every hook on all modules is torch's own tracker, which a FLOP counter sets."""
    hooks = (hook for table in _GLOBAL_HOOKS for hook in table.values())
    owners = (getattr(hook, "__self__", None) for hook in hooks)
    return _SEES_GLOBAL_HOOKS and all(type(owner) is ModuleTracker for owner in owners)


def members(module: Any, *names: str) -> list[Any]:
    """`getattr` for parameters and submodules, without the microsecond of `nn.Module`'s own."""
    parameters, modules = (module._parameters, module._modules) if _SEES_MEMBERS else ({}, {})
    found = []
    for name in names:
        table = parameters if name in parameters else modules
        found.append(table[name] if name in table else getattr(module, name))
    return found


def version(tensor: Tensor) -> int | None:
    """How often torch has changed a tensor in place, if it keeps count."""
    return None if tensor.is_inference() else getattr(tensor, "_version", None)


def direct_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` without its Python, which only serves `torch.func`."""
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


def assert_when_run(holds: Tensor, message: str) -> None:
    """Make compiled code raise unless `holds` is true."""
    torch._assert_async(holds, message)


def has_memory(tensor: Tensor) -> bool:
    """False for the batched gradients of a vectorised Jacobian, and for torch's lazy zeros."""
    try:
        return bool(tensor.data_ptr()) or not tensor.numel()
    except RuntimeError:
        return False


def needs_plain_backward(grad: Tensor) -> bool:
    """Whether this backward pass is differentiated or batched, which a kernel cannot follow."""
    return torch.is_grad_enabled() or is_transformed() or not has_memory(grad)


def lacks_cpp_compiler() -> bool:
    """Whether `torch.compile` is known to find no compiler for the CPU."""
    try:
        from torch._inductor.cpp_builder import get_cpp_compiler
    except ImportError:
        return False
    try:
        get_cpp_compiler()
    except RuntimeError:
        return True
    return False


@contextmanager
def autograd_in_op() -> Iterator[None]:
    """Record gradients inside a custom op, where the dispatcher has switched autograd off."""
    first, second = (_exclusion_guard(key, False) for key in _AUTOGRAD_KEYS)
    with first, second, torch.enable_grad():
        yield


def stored_entries(coo: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and values of a COO tensor, with repeated entries kept apart.

    Those of a learned tensor are added up, since only a coalesced one passes gradients on.
    """
    if coo.requires_grad or not hasattr(coo, "_values"):
        coo = coo.coalesce()
        return coo.indices(), coo.values()
    return coo._indices(), coo._values()
