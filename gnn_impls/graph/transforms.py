"""Notice `torch.func` and forward-mode derivatives, where a tensor is more than its values."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_transformed() -> bool:
    return not torch.compiler.is_dynamo_compiling() and (
        forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    )


def is_learned(weight: Tensor) -> bool:
    """Whether `weight` must be read on every call, because a kept copy could not stand for it."""
    return weight.requires_grad or torch.compiler.is_dynamo_compiling() or is_transformed()
