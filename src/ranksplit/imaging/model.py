"""Fitting a small, aligned stack: predict each picture, find its damage, and repeat."""

from dataclasses import dataclass

import numpy as np

from ranksplit.imaging import prediction, tolerance
from ranksplit.imaging.damage import find_damage
from ranksplit.imaging.pixels import energy, grow, interpolate, sample, solid_part
from ranksplit.support.threads import Workers

_FLOOR = 0.004  # Of the scene's range: about one level of eight bits. Less is never damage.
_WILD = 100  # Ranges of the scene. Anything further out is damage, and may not overflow.
_CHANGING = 0.03  # Of the scene's range: shading beyond this means that the light moves.
_ROBUST_START = 10  # Pictures. With fewer, the package's solver takes light for damage.
_CAUTION = (4.5, 2.0)  # Before any refit, light is allowed this much more; wide regions this.
_TRUST = 3.5  # Deviations. A residual beyond this counts less and less in others' predictions.
_LIGHTS = 9  # A matt surface under any light lies near a space of this many dimensions.
_DAMPING = 0.7  # Pictures that fill each other's holes would otherwise overshoot in turn.


@dataclass(frozen=True)
class Fit:
    """`repaired` is (n, c, h, w), and `damage` (n, h, w) excludes the `unknown` pixels."""

    repaired: np.ndarray
    damage: np.ndarray
    unknown: np.ndarray
    noise_level: float
    light_level: float
    floor: float


def fit_stack(stack: np.ndarray, quantum: float, resampled: bool, workers: Workers) -> Fit:
    """Find and repair the damage in an (n, c, h, w) stack, in which NaN marks unknown pixels.

    `quantum` is the step between the values that the pictures can hold, or 0.
    """
    centre = prediction.median_picture(stack)
    low = float(centre.min())
    span = max(float(np.ptp(centre)) or float(np.nanmax(stack) - np.nanmin(stack)), quantum) or 1.0
    floor = max(_FLOOR, quantum / span / 2)
    scaled = (np.clip(stack - low, -_WILD * span, _WILD * span)) / span
    model = _Model(scaled, (centre - low) / span, floor, resampled, workers)
    model.detect(*_CAUTION)
    rounds, steps = (3, 2) if model.light_level > _CHANGING else (2, 1)
    for _ in range(rounds):
        for _ in range(steps):
            model.refit()
        model.detect()
    repaired = np.stack(workers.map(model.mend, range(len(stack)))).clip(*model.bounds)
    noise_level = float(np.sqrt(np.median(sample(model.variance))))
    levels = noise_level * span, model.light_level * span, floor * span
    return Fit(repaired * span + low, model.damage, model.unknown, *levels)


def low_rank_part(stack: np.ndarray, n_jobs: int) -> np.ndarray:
    """The package's robust low-rank fit, with a picture to a row."""
    from ranksplit.api import decompose

    rows = stack.reshape(len(stack), -1)
    return decompose(
        rows, max_rank=min(_LIGHTS, len(rows)), n_jobs=n_jobs, warn=False
    ).low_rank.reshape(stack.shape)


class _Model:
    """The state of a fit: `latent` predictions, and the `damage` and `variance` they imply."""

    def __init__(
        self, stack: np.ndarray, centre: np.ndarray, floor: float, resampled: bool, workers: Workers
    ) -> None:
        self.stack, self.floor, self.resampled, self.workers = stack, floor, resampled, workers
        self.bounds = float(np.nanmin(stack)), float(np.nanmax(stack))
        self.unknown = np.isnan(stack).any(axis=1)
        self.damage = np.zeros_like(self.unknown)
        self.variance = np.empty(self.unknown.shape, np.float32)
        self.shapes = prediction.ramps(*stack.shape[2:])

        def start(k: int) -> np.ndarray:
            return prediction.from_the_median(
                stack[:, k], centre[k], self.shapes, self.bounds, floor
            )

        self.latent = np.stack(workers.map(start, range(len(centre))), axis=1)
        residual = stack - self._show()
        self.light_level, self.light, self.glint = tolerance.measure_light(residual, self.unknown)
        if self.light_level > _CHANGING and len(stack) >= _ROBUST_START:
            self.latent = np.array(low_rank_part(stack, workers.count), np.float32)

    def detect(self, caution: float = 1.0, wide_caution: float = 1.0) -> None:
        """Find the damage anew, against the present predictions."""
        expected, holes = self._show(), self.damage | self.unknown
        errors = np.sqrt(energy((self.stack - expected).swapaxes(0, 1)))
        errors = tolerance.without_misfits(errors, self.floor)
        unrest = tolerance.measure_unrest(errors, self.floor)
        light = caution * self.light, wide_caution * self.light, caution * self.glint

        def examine(i: int) -> None:
            grey = expected[i].mean(axis=0)
            variance = tolerance.measure_variance(errors[i], grey, unrest, holes[i], self.floor)
            blur = tolerance.resampling_blur(grey) if self.resampled else np.zeros_like(grey)
            level = caution * self.light_level
            allowed = tolerance.Tolerance(variance, blur, *light, level, self.floor)
            self.variance[i] = variance
            self.damage[i] = find_damage(self.stack[i], expected[i], self.unknown[i], allowed)

        self.workers.map(examine, range(len(expected)))

    def refit(self) -> None:
        """Move the predictions towards what the sound parts of the other pictures suggest."""
        holes = self.damage | self.unknown
        residual = prediction.censored_residual(self.stack, self.latent, self.bounds)
        trust = self._trust(residual.swapaxes(0, 1), slice(None)) * ~holes

        def update(k: int) -> None:
            latent = self.latent[:, k]
            donors = latent + residual[:, k] * trust
            latent += _DAMPING * (prediction.from_the_others(donors, holes, self.shapes) - latent)

        self.workers.map(update, range(self.stack.shape[1]))

    def mend(self, i: int) -> np.ndarray:
        """Fill holes with the prediction, plus as much of the residual around as is not noise."""
        picture, holes = self.stack[i], self.damage[i] | self.unknown[i]
        if not holes.any():
            return picture
        expected = self.latent[i].clip(*self.bounds)
        residual = picture - expected
        spoilt = holes
        if self.light_level <= _CHANGING:
            # An object's soft fringe would tint its repair. In moving light the seam matters more.
            spoilt = holes | grow(grow(solid_part(self.damage[i])))
        residual *= self._trust(residual, i) * ~spoilt
        alike = (residual[:, 1:] * residual[:, :-1]).sum() / (np.square(residual).sum() + 1e-12)
        carried = float(np.clip(1.5 * alike, 0, 1))
        return np.where(holes, expected + carried * interpolate(residual, spoilt), picture)

    def _trust(self, residual: np.ndarray, which: int | slice) -> np.ndarray:
        """1 for a residual of ordinary size, and falling fast beyond."""
        reach = _TRUST**2 * (self.variance[which] + self.light**2)
        return 1 / np.maximum(energy(residual) / reach, 1)

    def _show(self) -> np.ndarray:
        """The predictions as they would be seen. Unknown pixels are set to agree with them."""
        if self.unknown.any():
            np.copyto(self.stack, self.latent.clip(*self.bounds), where=self.unknown[:, None])
        return prediction.visible(self.latent, self.stack, self.bounds)
