"""The low-rank background: a plate, and a few pictures that are added to it in any amounts.

A frame x is explained as (1 + g) plate + sum of c_k basis_k. The amounts come from a robust
regression on a sample of cells, as in GRASTA (He, Balzano and Szlam, 2012). The basis learns by the
recursive least squares step of OR-PCA (Feng, Xu and Yan, 2013).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsysv  # Without the overhead of numpy.linalg.solve.

from ranksplit.support.jit import jit
from ranksplit.video.grid import Grid

_SAMPLES = 1024  # Cells that the amounts are fitted on: over fifty for each amount.
_HIDDEN_WEIGHT = 0.02  # Of cells under an object; not zero, in case every cell is.
_PLATE_RATE = np.float32(0.02)  # The plate and the basis remember about two seconds.
_BASIS_MEMORY = 0.98
_FIXED_RIDGE = (1, 3, 3, 3)  # For gain, two shifts and blur, whose amounts are under one.
_MOST_AMOUNT = 2.0  # Times a basis picture's usual amount.
_NEAR = np.float32(6)  # Grey levels within which a cell bears out a gain.
_LEAST_SCALE = 0.7  # Grey levels: about what rounding and compression leave.
_LEAST_GAIN = 0.1  # A darker frame says nothing of the scene.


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
        design = np.empty((5 + len(self.basis), len(at)), np.float32)
        plate, change, seen = design[0], design[-1], ~hidden.take(at)
        self.plate[0].take(at, out=plate, mode="clip")
        self.slopes.take(at, 1, design[1:4], "clip")
        for picture, row in zip(self.basis, design[4:], strict=False):
            picture[0].take(at, out=row, mode="clip")
        np.subtract(x[0].take(at), plate, out=change)
        seen = seen if np.count_nonzero(seen) > len(at) // 20 else np.ones_like(seen)
        amounts = np.zeros(len(design) - 1)
        # The median gain follows a sudden change of light, but is wrong if objects fill the view.
        gains = np.array(
            [[self._gain], [_quantile((change / (np.abs(plate) + 1))[seen], 0.5)]], np.float32
        )
        misfits = np.abs(change[seen] - gains * plate[seen])
        best = int(np.minimum(misfits, _NEAR).sum(axis=1).argmin())
        amounts[0] = gains[best, 0]
        weights = np.where(seen, np.float32(1), np.float32(_HIDDEN_WEIGHT))
        ridge = np.concatenate([_FIXED_RIDGE, 1 / self.trust])
        scale = max(2.4 * _quantile(misfits[best], 0.25), _LEAST_SCALE)
        scale = _regress(design, weights, ridge, scale, amounts)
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

    def learn(self, fit: Fit, residual: np.ndarray, free: np.ndarray, frames: int) -> None:
        """Move the basis and the plate towards a residual that is zero where `free` is."""
        amounts = fit.amounts[4 : 4 + self.learned]
        self._energy = _BASIS_MEMORY * self._energy + np.outer(amounts, amounts)
        if self.learned:
            steps = dsysv(self._energy + np.eye(self.learned), amounts)[2].astype(np.float32)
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
    place, values = int(share * len(values)), values.copy()
    values.partition(place)
    return float(values[place])


def _regress(
    design: np.ndarray, weights: np.ndarray, ridge: np.ndarray, scale: float, amounts: np.ndarray
) -> float:
    """Improve `amounts` in three rounds with Geman-McClure weights. Returns the residual's scale.

    The last row of `design` is the target, and becomes the residual.
    """
    normal, trusted = np.empty((len(design), len(design))), np.empty_like(weights)
    step = amounts
    for _ in range(3):
        scale = _normal_equations(design, weights, ridge, scale, amounts, step, trusted, normal)
        step = dsysv(normal[:-1, :-1], normal[-1, :-1], lower=True)[2]
        amounts += step
    return scale


@jit
def _normal_equations(
    design: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    scale: float,
    amounts: np.ndarray,
    step: np.ndarray,
    trusted: np.ndarray,
    normal: np.ndarray,
) -> float:
    """Take the last `step` off the residual, then fill the lower triangle of `normal`."""
    count, samples = len(amounts), len(weights)
    one, width = np.float32(1), np.float32(2.5 * scale)
    size = seen = np.float32(0)
    for k in range(count):
        amount = np.float32(step[k])
        for i in range(samples):
            design[count, i] -= amount * design[k, i]
    for i in range(samples):
        weight, far = weights[i], abs(design[count, i]) / width
        trusted[i] = weight / ((one + far * far) * (one + far * far))
        size += weight * min(far, one)
        seen += weight
    for k in range(count):
        for m in range(k, count + 1):
            total = np.float32(0)
            for i in range(samples):
                total += trusted[i] * design[k, i] * design[m, i]
            normal[m, k] = total
        prior = width * width * ridge[k]
        normal[k, k] = 1.00001 * normal[k, k] + prior
        normal[count, k] -= prior * amounts[k]
    return float(max(width * size / seen, np.float32(_LEAST_SCALE)))


@jit
def _add(pictures: np.ndarray, amounts: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(amounts)):
        amount = amounts[k]
        for i in range(len(out)):
            out[i] += amount * pictures[k, i]
