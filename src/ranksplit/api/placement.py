"""Choosing the engine for a matrix."""

from dataclasses import dataclass

import numpy as np

from ranksplit.api.inputs import Matrix
from ranksplit.engines.base import BaseEngine
from ranksplit.engines.threads import ThreadEngine
from ranksplit.support.files import PathLike
from ranksplit.support.memory import ALWAYS_FITS, available_memory, parse_size, require_memory

_STATE = 1.5  # Memory a solve takes, in copies of the matrix.
_COMFORT = 5  # Copies that a stored matrix takes in memory: itself, the state, L, S and a margin.


@dataclass(frozen=True)
class Resources:
    """What a solve may use."""

    n_jobs: int | None = None
    memory: int | str | None = None
    scratch: PathLike | None = None


def engine_for(matrix: Matrix, resources: Resources, *, pack: bool) -> BaseEngine:
    """The engine for where `matrix` lives. `pack` spends a copy of it on speed, if that fits."""
    values, mask = matrix.values, matrix.mask
    if matrix.kind == "dask":
        from ranksplit.engines.cluster import ClusterEngine

        return ClusterEngine(values, mask, matrix.work, matrix.flipped)
    if matrix.kind == "device":
        from ranksplit.engines.device import DeviceEngine

        return DeviceEngine(values, mask, matrix.work, matrix.flipped)
    size = matrix.shape[0] * matrix.shape[1] * matrix.work.itemsize
    if resources.memory is not None:
        budget = parse_size(resources.memory)
    else:
        budget = available_memory() if size > ALWAYS_FITS / _COMFORT else ALWAYS_FITS
    may_spill = matrix.kind == "stored" or resources.memory is not None
    if may_spill and _COMFORT * size > budget:
        from ranksplit.engines.spill import SpillEngine

        return SpillEngine(
            values, mask, matrix.work, matrix.flipped, resources.n_jobs, budget, resources.scratch
        )
    what = f"Splitting a {matrix.shape[0]:,} x {matrix.shape[1]:,} matrix"
    remedy = "use float32, or give memory= (--memory) to keep the state on disk"
    require_memory(_STATE * size, what, remedy, budget)
    values, mask = np.asarray(values), None if mask is None else np.asarray(mask)
    if matrix.flipped:
        values, mask = values.T, None if mask is None else mask.T
    pack = pack and _COMFORT * size <= budget
    return ThreadEngine(values, mask, matrix.work, resources.n_jobs, pack=pack)
