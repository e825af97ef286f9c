"""What a solver learns about the matrix before it starts, and the units it solves in."""

import functools
from dataclasses import dataclass

import numpy as np

from ranksplit.solvers import noise
from ranksplit.support.errors import InputError
from ranksplit.sweeps import survey as sweeps
from ranksplit.sweeps.block import Engine, Factors
from ranksplit.sweeps.iteration import adopt

MAD_TO_SIGMA = 1.4826
_GOLDEN = (5**0.5 - 1) / 2
_SAMPLE = 2048
_MOST_SAMPLED = 1 << 20
_LINE_SAMPLE = 400  # Entries enough for a median to within 6%.


@dataclass(frozen=True)
class Survey:
    """Counts and typical sizes. Sizes are in the units of the solve: the user's times `unit`.

    `unevenness` is the factor by which the pattern of the gaps raises the noise edge.
    """

    observed: int
    observed_by_column: np.ndarray
    empty_rows: np.ndarray
    unevenness: float
    magnitude: float
    spread: float
    unit: float


def survey(engine: Engine) -> Survey:
    """Survey the matrix, and rescale it by a power of two if its squares could overflow."""
    found = engine.run(sweeps.census, *scattered(engine.shape, _SAMPLE), then=sweeps.size_of_sample)
    if not found["by_column"].any():
        raise InputError("The matrix has no observed entry: every one is NaN, infinite or masked.")
    magnitude, spread = map(float, found["sizes"])
    magnitude = magnitude or float(max(engine.run(sweeps.peak)["peaks"])) or 1.0
    limits, exponent = np.finfo(engine.dtype), round(np.log2(magnitude))
    unit = 1.0
    if abs(exponent) > limits.maxexp // 8:
        unit = 2.0 ** int(np.clip(-exponent, limits.minexp + 2, limits.maxexp - 2))
        engine.run(sweeps.reweigh, None, np.array([unit]), False)
    observed, fullest = int(found["by_column"].sum()), (found["by_column"], found["fullest_rows"])
    return Survey(
        observed=observed,
        observed_by_column=found["by_column"],
        empty_rows=np.concatenate(found["empty_rows"]),
        unevenness=noise.unevenness(engine.shape, observed, [np.max(counts) for counts in fullest]),
        magnitude=magnitude * unit,
        spread=(spread or magnitude) * unit,
        unit=unit,
    )


def scattered(shape: tuple[int, int], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of about `count` entries spread evenly, in no periodic pattern."""
    m, n = shape
    if m * n <= count:
        return np.divmod(np.arange(m * n), n)
    steps = np.arange(count)
    return steps * m // count, (steps * _GOLDEN % 1 * n).astype(int)


def describe_lines(
    engine: Engine, facts: Survey, axis: int, *, residual: bool
) -> dict[str, np.ndarray]:
    """Robust statistics of each row (`axis` 0) or column (1), from a sample of its entries."""
    m, n = engine.shape
    if axis == 0:
        picked = _spread_out(n, _LINE_SAMPLE * m * n // facts.observed)
        found = engine.run(sweeps.describe_rows, picked, residual)
    else:
        then = functools.partial(sweeps.describe_columns, residual=residual)
        found = engine.run(sweeps.sample_rows, sampled_rows(engine, facts), residual, then=then)
    return {name: np.concatenate(parts) for name, parts in found.items()}


def sampled_rows(engine: Engine, facts: Survey) -> np.ndarray:
    """Rows enough to describe every column, even one that is seldom observed."""
    m, n = engine.shape
    rarest = facts.observed_by_column[facts.observed_by_column > 0].min()
    # A taller matrix resolves smaller differences between columns, so it needs a finer sample.
    wanted = np.clip(m // 8, _LINE_SAMPLE, 10 * _LINE_SAMPLE) * m // rarest
    return _spread_out(m, max(_LINE_SAMPLE, min(int(wanted), _MOST_SAMPLED // n)))


def constant_lines(engine: Engine, values: np.ndarray, axis: int) -> Factors:
    """The rank-one matrix in which each row (`axis` 0) or column (1) holds one of `values`."""
    if axis == 0:
        return given_factors(engine, values[:, None], np.ones((1, engine.shape[1])))
    return given_factors(engine, None, values[None, :])


def given_factors(engine: Engine, left: np.ndarray | None, right: np.ndarray) -> Factors:
    """`left @ right`, with the left factor (by default ones) handed to the blocks."""
    dtype = np.result_type(engine.dtype, float)
    engine.run(adopt, None if left is None else left.astype(dtype))
    return Factors(np.eye(len(right), dtype=dtype), right.astype(dtype))


def _spread_out(length: int, count: int) -> np.ndarray:
    """One position from each of `count` equal stretches, placed so as to follow no period."""
    if length <= 1.5 * count:
        return np.arange(length)
    steps = np.arange(count)
    return np.unique(((steps + steps * _GOLDEN % 1) * length / count).astype(int))
