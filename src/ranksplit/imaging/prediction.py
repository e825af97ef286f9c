"""What each picture of a small, aligned stack should look like.

Pictures are scaled so that their median spans 0 to 1. Predictions are not clipped to the range
that a file can hold: a saturated pixel only says that the true value is at least that high.
"""

import numpy as np

from ranksplit.imaging.pixels import interpolate, quantile, sample

Bounds = tuple[float, float]

_FIT_PIXELS = 8192  # Plenty for the hundred or so weights of a picture.
_RIDGE = 1e-3  # Keeps the weights of near-identical pictures from cancelling each other.
_LOCALITY = 0.1  # More ridge for pictures in an unlike light, whose shadows fall elsewhere.
_LEAST_GAIN = 0.2  # Dividing by less would blow up a dark picture's noise.
_HAIR = 1e-5  # Rounding error at a bound.


def median_picture(stack: np.ndarray) -> np.ndarray:
    """The median over pictures, ignoring NaN; what no picture shows is interpolated."""
    middle = quantile(stack, 0.5, axis=0)
    return interpolate(middle, np.isnan(middle).any(axis=0))


def ramps(height: int, width: int) -> np.ndarray:
    """1, x, y and their products: the shapes that uneven light can take."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    return np.array([np.ones_like(x), x, y, x * x, x * y, y * y], np.float32)


def censored_residual(stack: np.ndarray, latent: np.ndarray, bounds: Bounds) -> np.ndarray:
    """stack - latent, but 0 where a saturated pixel is predicted to lie beyond saturation."""
    residual = stack - latent
    high, low = stack >= bounds[1] - _HAIR, stack <= bounds[0] + _HAIR
    residual[(high & (residual < 0)) | (low & (residual > 0))] = 0
    return residual


def visible(latent: np.ndarray, stack: np.ndarray, bounds: Bounds) -> np.ndarray:
    """The prediction as a file would show it.

    Where most pictures are saturated, nothing can say that another is too bright or too dark.
    """
    expected = latent.clip(*bounds)
    for clipped, nearer in (
        (stack >= bounds[1] - _HAIR, np.fmax),
        (stack <= bounds[0] + _HAIR, np.fmin),
    ):
        blind = clipped.sum(axis=0, dtype=np.uint8) >= len(stack) / 2
        if blind.any():
            expected[:, blind] = nearer(expected[:, blind], stack[:, blind])
    return expected


def from_the_median(
    planes: np.ndarray, centre: np.ndarray, shapes: np.ndarray, bounds: Bounds, floor: float
) -> np.ndarray:
    """One channel's median under each picture's own exposure: rank one, and hard to mislead.

    `planes` is (n, h, w), with NaN where unknown, and `centre` its median.
    """
    few = sample(planes, 1024)
    seen, few = ~np.isnan(few), np.nan_to_num(few)
    for _ in range(2):
        terms = np.concatenate([centre * shapes[:3], shapes[:3], (centre[None] - 0.5) ** 2])
        few_terms, target, weights = sample(terms, 1024), few, seen.astype(np.float32)
        for _ in range(6):  # Reweighted least squares, with Cauchy's loss.
            exposure = _least_squares(few_terms, target, weights)
            guess = exposure @ few_terms
            misfit = censored_residual(few, guess, bounds)
            scale = 2 * np.fmax(quantile(np.where(seen, np.abs(misfit), np.nan), 0.5), 0) + floor
            target, weights = guess + misfit, seen / (1 + (misfit / scale[:, None]) ** 2)
        latent = np.tensordot(exposure, terms, 1)
        gain = np.maximum(exposure[:, 0, None, None], _LEAST_GAIN)
        correction = median_picture((censored_residual(planes, latent, bounds) / gain)[:, None])[0]
        centre = centre + correction
    return latent + gain * correction


def from_the_others(donors: np.ndarray, holes: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """One channel of each picture as a blend of the other pictures, fitted outside its holes.

    Leaving a picture out of its own prediction keeps its damage out too, even in a stack of
    five, and needs no choice of rank. `donors` is (n, h, w), with holes filled in.
    """
    terms = np.concatenate([donors, shapes[:3]])
    blend = np.tensordot(_blend_weights(terms, holes), terms, 1)
    others = (donors.sum(axis=0) - donors) / (len(donors) - 1)

    # Uneven light and a tone curve, on top of the blend and of the others' plain mean.
    few_blend, few_shapes = sample(blend)[:, None], sample(shapes)
    offsets = np.broadcast_to(few_shapes[:3], (len(donors), *few_shapes[:3].shape))
    few = [few_blend * few_shapes, sample(others)[:, None] * few_shapes, offsets, few_blend**2]
    target = sample(donors) - few_blend[:, 0]
    tone = _least_squares(np.concatenate(few, axis=1), target, ~sample(holes))
    of_blend, of_others, offset, curve = np.split(tone, [6, 12, 15], axis=1)
    blend *= 1 + np.tensordot(of_blend, shapes, 1) + curve[..., None] * blend
    return blend + others * np.tensordot(of_others, shapes, 1) + np.tensordot(offset, shapes[:3], 1)


def _blend_weights(terms: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Row i regresses term i on the rest: minus row i of the inverse Gram matrix, rescaled."""
    count = len(holes)
    few = sample(terms, _FIT_PIXELS).T.astype(np.float64, order="C")
    gram = few.T @ few
    sums = gram[count, :count]
    covariance = gram[:count, :count] - np.outer(sums, sums) / len(few)
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 1e-9))
    unlike = np.pad(1 - covariance / np.outer(deviation, deviation), [(0, 0), (0, 3)])
    lost = (few[rows] for rows in sample(holes, _FIT_PIXELS))
    grams = np.stack([gram - rows.T @ rows for rows in lost])
    diagonals = np.einsum("ijj->ij", grams)
    diagonals += diagonals * (_RIDGE + _LOCALITY * unlike**2) + 1e-6
    itself = np.eye(count, len(gram))
    inverse = np.linalg.solve(grams, itself[..., None])[..., 0]
    return (itself - inverse / inverse.diagonal()[:, None]).astype(np.float32)


def _least_squares(terms: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, k) coefficients of (k, p) or (n, k, p) terms for (n, p) weighted targets."""
    weighted = terms * weights[:, None]
    gram = (weighted @ terms.mT).astype(np.float64)
    # The ridge grows with the terms, to stay above the rounding error of their products.
    ridge = 1e-3 + 1e-6 * np.einsum("ijj->ij", gram)
    gram += ridge[..., None] * np.eye(terms.shape[-2])
    return np.linalg.solve(gram, weighted @ targets[..., None])[..., 0].astype(np.float32)
