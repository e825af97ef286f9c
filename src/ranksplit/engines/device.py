"""The engine for a torch, CuPy or other array-API array, which stays on its device."""

import importlib.util
from contextlib import ExitStack
from typing import Any, Self

import array_api_compat
import numpy as np

from ranksplit.engines.base import BaseEngine, add_partials
from ranksplit.kernels import portable
from ranksplit.support.arrays import Array, beside, namespace
from ranksplit.support.threads import single_threaded_blas
from ranksplit.sweeps.block import Block, Partials, Sweep

_BLOCK_ENTRIES = 1 << 27  # Enough to fill any GPU, while a sweep's temporaries stay bounded.
_FUSE_FROM = 1 << 24  # Below this many entries, compiling takes longer than it could save.
_ROW_MULTIPLE = 16  # So that the fused kernels can join short rows into long ones.


class DeviceEngine(BaseEngine):
    """A few large blocks, swept one after another. Only sums and small factors reach the host."""

    def __init__(self, values: Array, mask: Array | None, dtype: np.dtype, flipped: bool) -> None:
        self._xp = xp = namespace(values)
        if flipped:
            values, mask = values.mT, None if mask is None else mask.mT
        self.shape, self.dtype = (values.shape[0], values.shape[1]), dtype
        rows, columns = self.shape
        device, work = array_api_compat.device(values), getattr(xp, dtype.name)
        self._dense = xp.empty(self.shape, dtype=work, device=device)
        if flipped or mask is not None or values.dtype != work:
            given, values = xp.astype(values, work, copy=False), xp.empty_like(self._dense)
            values[...] = given if mask is None else xp.where(mask, xp.nan, given)
        kernels: Any = portable
        if dtype.kind != "c" and rows * columns >= _FUSE_FROM and _can_fuse(values):
            from ranksplit.kernels import fused

            kernels = fused
        height = -(-rows // -(-rows * columns // _BLOCK_ENTRIES))
        height += -height % _ROW_MULTIPLE
        spans = [slice(top, min(top + height, rows)) for top in range(0, rows, height)]
        self._blocks = [
            Block(values[span, :], work, span.start, {"dense": self._dense[span, :]}, kernels)
            for span in spans
        ]

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        self._exits.enter_context(np.errstate(all="ignore"))
        self._exits.enter_context(single_threaded_blas())  # Threads slow the host's thin algebra.
        if array_api_compat.is_torch_array(self._dense):
            _full_precision(self._exits, self._dense.device.type)
        elif array_api_compat.is_cupy_array(self._dense):
            self._exits.enter_context(self._dense.device)
        return self

    def __exit__(self, *error: object) -> None:
        self._exits.close()
        self._blocks = []

    def sweep_blocks(self, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        return add_partials(sweep(block, *inputs) for block in self._blocks)

    def collect(self, name: str) -> Array:
        if name == "dense":
            return self._dense
        return self._xp.concat([block.state[name] for block in self._blocks])

    def place(self, values: np.ndarray) -> Array:
        return beside(np.ascontiguousarray(super().place(values)), self._dense)


def _can_fuse(values: Array) -> bool:
    """torch compiles for CUDA through Triton, which its Windows wheels do not bring."""
    return getattr(values, "is_cuda", False) and importlib.util.find_spec("triton") is not None


def _full_precision(exits: ExitStack, device: str) -> None:
    """Switch off autocast and TF32 for the solve: their ten-bit products would look like noise."""
    import torch

    exits.enter_context(torch.autocast(device, enabled=False))
    matmul = torch.backends.cuda.matmul
    setting, full = (
        ("fp32_precision", "ieee") if torch.__version__ >= "2.9" else ("allow_tf32", False)
    )
    exits.callback(setattr, matmul, setting, getattr(matmul, setting))
    setattr(matmul, setting, full)
