"""The portable kernels for torch on CUDA, each compiled by torch into one pass over memory."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo

from ranksplit.kernels import portable
from ranksplit.kernels.rules import Blend, Threshold

# A kernel is compiled for each rule, dtype and layout. Past torch's own limit of 8 it would run
# unfused, in several times the time and memory.
_MOST_VARIANTS = 128
_LONG_ROW = 4096  # Sums along shorter rows leave much of the card idle.


def _fused(kernel: Callable[..., Any]) -> Callable[..., Any]:
    compiled = torch.compile(kernel, dynamic=True)

    @functools.wraps(kernel)
    def call(x: torch.Tensor, *arguments: Any) -> Any:
        with torch._dynamo.config.patch(cache_size_limit=_MOST_VARIANTS):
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
_advance, clean = _fused(portable.advance), _fused(portable.clean)
target, split = _fused(portable.target), _fused(portable.split)


def advance(
    x: torch.Tensor, e: torch.Tensor, low: torch.Tensor, *rule: Threshold | Blend
) -> tuple[torch.Tensor, torch.Tensor]:
    """`portable.advance`, with short rows joined into long ones."""
    rows, columns = x.shape
    joined = math.gcd(rows, 16) if columns < _LONG_ROW and x.is_contiguous() else 1
    z, sums = _advance(*(tile.view(rows // joined, -1) for tile in (x, e, low)), *rule)
    return z.view(x.shape), sums
