"""How far a sound pixel may stray from its prediction: through noise, light and resampling."""

from typing import NamedTuple

import numpy as np

from ranksplit.imaging.pixels import box_mean, energy, quantile, sample

_MAD = 1.48  # Normal deviations per median absolute deviation.
_NOISIEST = 3  # No picture counts as more than this many times as noisy as the typical one.
_ODDEST = 8  # Times the typical shading. A picture beyond this shows something else.
_ROUGH = 1.3  # No place has more shading than this many times the typical: the rest is objects.
_CALM = 0.5  # No place counts as calmer than this share of the typical one.


class Tolerance(NamedTuple):
    """What one picture is allowed. The arrays are (h, w)."""

    variance: np.ndarray  # Of the residual, as it is seen to be.
    blur: np.ndarray  # More variance, where resampling may have changed fine detail.
    light: np.ndarray  # The deviation of shading that a change of exposure does not explain.
    wide_light: np.ndarray  # The same, for regions too wide to be a stray shadow.
    glint: np.ndarray  # The same, but raised where many pictures have sharp highlights.
    light_level: float  # The typical value of those three; near 0 in steady light.
    floor: float  # The least deviation that counts at all.


def measure_light(
    residual: np.ndarray, unknown: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """`light_level`, `light` and `glint`, from the (n, c, h, w) residuals of a rank-one fit."""
    smooth = box_mean(residual, 3)
    few = np.stack([sample(smooth), sample(residual)]).transpose(2, 0, 1, 3)
    low, full = quantile(np.where(sample(unknown), np.nan, energy(few)), 0.5)
    # White noise keeps a ninth of its energy through the smoothing.
    each = _MAD * np.sqrt(np.fmax(low - full / 9, 0) * 9 / 8)
    level = float(np.minimum(each, _ODDEST * np.median(each)).mean()) + 1e-6

    def relative(errors: np.ndarray) -> np.ndarray:
        local = np.sqrt(errors) + 1e-9
        return level * np.maximum(local / np.median(local), _CALM)

    # Shading is what most pictures have at a place; a glint, what even a few have.
    shading = quantile(box_mean(energy(residual.swapaxes(0, 1)), 3), 0.5, axis=0)
    glints = np.minimum(energy((residual - smooth).swapaxes(0, 1)), (2 * level) ** 2).mean(axis=0)
    return level, np.minimum(relative(shading), _ROUGH * level), relative(box_mean(glints, 3))


def without_misfits(errors: np.ndarray, floor: float) -> np.ndarray:
    """Scale down the errors of a picture that fits nowhere, lest they pass for its noise."""
    typical = quantile(sample(errors), 0.5) + floor
    return errors * np.minimum(_NOISIEST * np.median(typical) / typical, 1)[:, None, None]


def measure_unrest(errors: np.ndarray, floor: float) -> np.ndarray:
    """How poorly each place is predicted in most pictures; `errors` are (n, h, w) magnitudes."""
    typical = quantile(sample(errors), 0.5) + floor / 3
    return quantile(box_mean(np.minimum(errors / typical[:, None, None], 4), 5), 0.4, axis=0)


def measure_variance(
    error: np.ndarray, grey: np.ndarray, unrest: np.ndarray, holes: np.ndarray, floor: float
) -> np.ndarray:
    """One picture's noise, as a non-negative mix of a constant, brightness, slope and unrest."""
    slope = np.zeros_like(grey)
    slope[1:-1] = np.square(grey[2:] - grey[:-2])
    slope[:, 1:-1] += np.square(grey[:, 2:] - grey[:, :-2])
    causes = np.stack(
        [np.ones_like(grey), np.maximum(grey, 0), box_mean(np.sqrt(slope), 3), unrest]
    )
    sound = ~sample(holes)
    few, errors = sample(causes)[:, sound], sample(error)[sound]
    typical = (float(np.median(errors)) if errors.size else 0.0) + floor / 3
    shares = 0.3 * typical / (sample(causes).mean(axis=1) + 1e-6)
    for _ in range(10):  # Multiplicative steps towards the best Laplace scale, outliers capped.
        inverse = 1 / (shares @ few + 1e-6)
        shares *= few @ (inverse * np.minimum(errors * inverse, 3)) / (few @ inverse + 1e-9)
    deviation = np.tensordot(shares * 1.25, causes, 1)  # Normal deviations per mean magnitude.
    return deviation * deviation + floor**2


def resampling_blur(grey: np.ndarray) -> np.ndarray:
    """The energy of the finest detail, which no interpolation carries faithfully."""
    return box_mean(np.square(grey - box_mean(grey, 3)), 3)
