"""The portable kernels for torch on CUDA, each compiled by torch into one pass over memory."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ranksplit.kernels import portable


def _fused(kernel: Callable[..., Any]) -> Callable[..., Any]:
    compiled = torch.compile(kernel, dynamic=True)

    @functools.wraps(kernel)
    def call(x: torch.Tensor, *arguments: Any) -> Any:
        return compiled(x.detach(), *(_on_device(argument, x) for argument in arguments))

    return call


def _on_device(value: Any, x: torch.Tensor) -> Any:
    """A float as a tensor: as a constant, each new threshold would be compiled again."""
    if isinstance(value, tuple):
        return type(value)(*(_on_device(item, x) for item in value))
    if isinstance(value, torch.Tensor):
        return value.detach()  # A block is a view, and its base's shape would be compiled in.
    return x.new_full((), value) if isinstance(value, float) else value


takes_thin, loads, tally = portable.takes_thin, portable.loads, _fused(portable.tally)
advance, clean = _fused(portable.advance), _fused(portable.clean)
target, split = _fused(portable.target), _fused(portable.split)
