"""The low-rank background: a plate, and a few pictures that are added to it in any amounts.

A frame x is explained as (1 + g) plate + sum of c_k basis_k, then corrected by a smooth field of
local light. The amounts come from a robust regression on a sample of cells, as in GRASTA (He,
Balzano and Szlam, 2012). The basis learns by the recursive least squares step of OR-PCA (Feng, Xu
and Yan, 2013).
"""

from typing import NamedTuple

import numpy as np

from ranksplit.support.jit import jit
from ranksplit.video.grid import Grid

_SAMPLES = 1024  # Cells that the amounts are fitted on: over fifty for each amount.
_HIDDEN_WEIGHT = 0.02  # Of cells under an object; not zero, in case every cell is.
_BLOCK = 10  # Cells across which local light is taken to be even.
_PLATE_RATE = np.float32(0.02)  # The plate and the basis remember about two seconds.
_BASIS_MEMORY = 0.98
_FIXED_RIDGE = (1, 3, 3, 3)  # For gain, two shifts and blur, whose amounts are under one.
_MOST_AMOUNT = 2.0  # Times a basis picture's usual amount.
_NEAR = np.float32(6)  # Grey levels within which a cell bears out a gain.
_LEAST_SCALE = 0.7  # Grey levels: about what rounding and compression leave.
_LEAST_GAIN = 0.1  # A darker frame says nothing of the scene.
_WHITE = np.float32(219)
_DARK = np.float32(10)  # Added to the luma that light multiplies, since black has noise too.


class Fit(NamedTuple):
    """How the background explains one frame as a whole."""

    amounts: np.ndarray  # Gain less one, shift across, shift down, blur, then the basis.
    scale: float  # The typical residual, in grey levels.
    slip: float  # About how many cells the clearest edges are out of place.

    @property
    def gain(self) -> float:
        """The frame's light against the plate's, kept safe to divide by."""
        return max(1 + float(self.amounts[0]), _LEAST_GAIN)

    @property
    def lit(self) -> bool:
        """Whether the frame is bright enough to learn from."""
        return self.gain > _LEAST_GAIN


class LowRank:
    """`plate` is (3, cells). `basis` is (k, 3, cells), of which the first `learned` learn online.

    `trust` gives each basis picture the prior variance of its amount, and `settled` counts the
    frames behind each cell of the plate.
    """

    def __init__(self, grid: Grid, plate: np.ndarray, learned: int) -> None:
        self.grid, self.plate, self.learned = grid, plate.copy(), learned
        random = np.random.default_rng(0)
        self.basis = (random.random((learned, 3, grid.cells), np.float32) - 0.5) / 30
        self.trust, self._energy = np.ones(learned), np.eye(learned)
        self._sample = grid.sample(_SAMPLES)
        self.slopes = grid.planes(3)
        self.settled = grid.planes(1)[0]
        self._gain = 0.0
        self.refresh()
        self._blocks = tuple(-(-side // _BLOCK) for side in grid.shape)
        self._pool_rows, self._pool_columns = (_neighbourly(count) for count in self._blocks)
        centres = np.clip((np.arange(grid.width) + 0.5) / _BLOCK - 0.5, 0, self._blocks[1] - 1)
        tents = 1 - np.abs(centres - np.arange(self._blocks[1])[:, None])
        self._stretch = np.maximum(tents, 0).astype(np.float32)

    def refresh(self) -> None:
        """Derive from the plate the pictures that stand for a small shift and for blur."""
        luma = self.plate[0]
        soft = self.grid.blur(luma)
        for slope, offset in ((self.slopes[0], 1), (self.slopes[1], self.grid.width)):
            slope[offset:-offset] = (luma[2 * offset :] - luma[: -2 * offset]) / 2
        self.slopes[2] = self.grid.blur(soft) - luma

    def fit(self, x: np.ndarray, hidden: np.ndarray) -> Fit:
        """Reweighted ridge regression of the frame's luma, started from the median gain."""
        at = self._sample
        plate, seen = self.plate[0].take(at), ~hidden.take(at)
        lumas = self.basis.reshape(-1).take(
            at + self.plate.size * np.arange(len(self.basis))[:, None]
        )
        design = np.concatenate([plate[None], self.slopes.take(at, axis=1), lumas])
        change = x[0].take(at) - plate
        seen = seen if np.count_nonzero(seen) > len(at) // 20 else np.ones_like(seen)
        amounts = np.zeros(len(design))
        # The median gain follows a sudden change of light, but is wrong if objects fill the view.
        gains = np.array(
            [[self._gain], [_quantile((change / (np.abs(plate) + 1))[seen], 0.5)]], np.float32
        )
        misfits = np.abs(change[seen] - gains * plate[seen])
        best = int(np.minimum(misfits, _NEAR).sum(axis=1).argmin())
        amounts[0] = gains[best, 0]
        weights = np.where(seen, np.float32(1), np.float32(_HIDDEN_WEIGHT))
        ridge = np.concatenate([_FIXED_RIDGE, 1 / self.trust])
        normal, work = np.empty((len(design), len(design) + 1)), np.empty((2, len(at)), np.float32)
        scale = max(2.4 * _quantile(misfits[best], 0.25), _LEAST_SCALE)
        scale = _regress(design, change, weights, ridge, scale, normal, work, amounts)
        # Where objects hide most of a picture, its amount is ill determined and must not run away.
        usual = np.ones(len(self.basis))
        usual[: self.learned] = np.sqrt(self._energy.diagonal() * (1 - _BASIS_MEMORY))
        most = _MOST_AMOUNT * usual + 1
        amounts[4:] = np.minimum(np.maximum(amounts[4:], -most), most)
        self._gain = float(amounts[0])
        steepness = np.sqrt(design[1] ** 2 + design[2] ** 2)[seen]
        edges = steepness >= _quantile(steepness, 0.9)
        slip = _quantile(misfits[best, edges] / (steepness[edges] + 5), 0.5)
        return Fit(amounts.astype(np.float32), scale, slip)

    def mix(self, fit: Fit) -> np.ndarray:
        """The background that the amounts give."""
        out = self.plate * (1 + fit.amounts[0])
        _add(self.slopes, fit.amounts[1:4], out[0])
        _add(self.basis.reshape(len(self.basis), out.size), fit.amounts[4:], out.reshape(-1))
        return out

    def relight(self, x: np.ndarray, mixed: np.ndarray, hidden: np.ndarray, fit: Fit) -> np.ndarray:
        """Correct `mixed` by a gain and a tint that vary slowly across the picture."""
        sums = np.zeros((5, *self._blocks), np.float32)
        _block_sums(x, mixed, hidden, self.grid.width, np.float32(5 * fit.scale), sums)
        sums = self._pool_rows @ sums @ self._pool_columns.T
        # Blocks with little to go on keep the light that they had.
        sums[0] /= sums[3] + 200 * _BLOCK**2 / 4
        sums[1:3] /= sums[4] + 0.03 * _BLOCK**2 / 4
        out = np.empty_like(mixed)
        shape = (3, *self.grid.shape)
        _relight(mixed.reshape(shape), sums[:3] @ self._stretch, out.reshape(shape))
        # Brighter light cannot take a cell past white.
        np.minimum(out[0], max(_WHITE, x[0].max()), out=out[0])
        return out

    def learn(self, fit: Fit, residual: np.ndarray, free: np.ndarray, frames: int) -> None:
        """Move the basis and the plate towards a residual that is zero where `free` is."""
        amounts = fit.amounts[4 : 4 + self.learned]
        self._energy = _BASIS_MEMORY * self._energy + np.outer(amounts, amounts)
        steps = np.linalg.solve(self._energy + np.eye(self.learned), amounts)
        steps = steps.astype(np.float32)
        for k in range(self.learned):
            _add(residual.reshape(1, -1), steps[k : k + 1], self.basis[k].reshape(-1))
        self.settled += free
        # The gain reaches under objects too, so that the plate there keeps up with the light.
        self.plate *= 1 + frames * _PLATE_RATE * fit.amounts[0]
        self.plate += residual * np.maximum(1 / (self.settled + 1), frames * _PLATE_RATE)

    def renew(self, at: np.ndarray, x: np.ndarray, fit: Fit) -> None:
        """Take these cells of the frame as background, and forget what was learned of them."""
        self.plate[:, at] = x[:, at] / fit.gain
        self.basis[:, :, at] = 0
        self.settled[at] = 2


def _quantile(values: np.ndarray, share: float) -> float:
    """Without interpolation, which makes it ten times as quick as NumPy's on a small array."""
    place = int(share * len(values))
    return float(np.partition(values, place)[place])


def _neighbourly(count: int) -> np.ndarray:
    """The matrix that averages each of `count` blocks with its neighbours."""
    weights = np.exp(-0.8 * np.subtract.outer(np.arange(count), np.arange(count)) ** 2)
    weights[weights < 1e-3] = 0
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@jit
def _regress(
    design: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    scale: float,
    normal: np.ndarray,
    work: np.ndarray,
    amounts: np.ndarray,
) -> float:
    """Three rounds with Geman-McClure weights, each solving for a step by Gauss-Jordan."""
    count, samples = design.shape
    one = np.float32(1)
    for _ in range(3):
        for i in range(samples):
            work[0, i] = target[i]
        for k in range(count):
            for i in range(samples):
                work[0, i] -= np.float32(amounts[k]) * design[k, i]
        width = np.float32(2.5 * scale)
        size = seen = np.float32(0)
        for i in range(samples):
            fade = one / (one + (work[0, i] / width) * (work[0, i] / width))
            work[1, i] = weights[i] * fade * fade
            size += weights[i] * min(abs(work[0, i]), width)
            seen += weights[i]
        scale = max(float(size / seen), _LEAST_SCALE)
        for k in range(count):
            total = np.float32(0)
            for i in range(samples):
                total += work[1, i] * design[k, i] * work[0, i]
            normal[k, count] = total - width * width * ridge[k] * amounts[k]
            for m in range(k + 1):
                total = np.float32(0)
                for i in range(samples):
                    total += work[1, i] * design[k, i] * design[m, i]
                normal[k, m] = normal[m, k] = total
            normal[k, k] = 1.00001 * normal[k, k] + width * width * ridge[k]
        for k in range(count):
            for m in range(count):
                ratio = normal[m, k] / normal[k, k] * (m != k)
                for j in range(k, count + 1):
                    normal[m, j] -= ratio * normal[k, j]
        for k in range(count):
            amounts[k] += normal[k, count] / normal[k, k]
    return scale


@jit
def _add(pictures: np.ndarray, amounts: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(amounts)):
        amount = amounts[k]
        for i in range(len(out)):
            out[i] += amount * pictures[k, i]


@jit
def _block_sums(
    x: np.ndarray,
    mixed: np.ndarray,
    hidden: np.ndarray,
    width: int,
    reach: np.float32,
    sums: np.ndarray,
) -> None:
    """Robustly weighted sums for each block's gain and tint, from a quarter of its cells."""
    one = np.float32(1)
    for row in range(0, len(hidden) // width, 2):
        for column in range(0, width, 2):
            i = np.uint64(row * width + column)
            if not hidden[i]:
                luma, change = abs(mixed[0, i]) + _DARK, x[0, i] - mixed[0, i]
                far = change / (reach + np.float32(0.03) * luma)
                weight = one / ((one + far * far) * (one + far * far))
                a, b = np.uint64(row) // np.uint64(_BLOCK), np.uint64(column) // np.uint64(_BLOCK)
                sums[0, a, b] += weight * change * luma
                sums[1, a, b] += weight * (x[1, i] - mixed[1, i])
                sums[2, a, b] += weight * (x[2, i] - mixed[2, i])
                sums[3, a, b] += weight * luma * luma
                sums[4, a, b] += weight


@jit
def _relight(mixed: np.ndarray, field: np.ndarray, out: np.ndarray) -> None:
    """`field` has one row for each row of blocks, and is interpolated between them."""
    for k in range(3):
        slope, level = np.float32(k == 0), _DARK if k == 0 else np.float32(1)
        for row in range(mixed.shape[1]):
            place = max((row + 0.5) / _BLOCK - 0.5, 0.0)
            top = int(place)
            low, share = min(top + 1, field.shape[1] - 1), np.float32(place - top)
            for j in range(mixed.shape[2]):
                amount = field[k, top, j] + share * (field[k, low, j] - field[k, top, j])
                out[k, row, j] = mixed[k, row, j] + amount * (slope * mixed[k, row, j] + level)
