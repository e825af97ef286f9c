"""Which pixels of one picture are damaged, given what the rest of the stack predicts for it.

A large residual is weak evidence: shadows and highlights leave one too, and a grey patch on a grey
cheek leaves almost none. So each pixel also weighs sharp steps in the residual and detail that the
picture lacks or adds, and neighbours share their evidence unless an edge parts them. That is a
contrast-sensitive Potts model, solved by min-sum belief propagation. Evidence is in log odds; the
weights were set on faces, scans and street scenes, and sit on a broad plateau.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ranksplit.imaging.pixels import energy, grow, quantile, sample, solid_part
from ranksplit.imaging.tolerance import Tolerance
from ranksplit.support.jit import jit

_PRIOR = 0.3  # Against damage at any pixel; an exact match adds 1.
_MOST = 4.0  # The most that a residual or a step can add, so that one pixel rules only itself.
_SHADOW = 1.5  # Residuals are measured against this many deviations of the light,
_GLINT = 0.15  # and steps against this many, since shadows have soft edges.
_BOND = 4.0  # The price of a border between neighbours that no edge parts.
_FLAT_BOND = 3.0  # Added where they are equal: a patch of one colour is all or nothing.
_DETAIL = 0.3  # Weight of the log ratio of unexplained to visible detail.
_BLANK = 0.9  # For a pixel without even noise, where there should be some.
_WIDE = 0.18  # Share of the short side. Shadows that no other picture has are narrower.
_SHARP_RIM = 0.35  # The share of a region's depth that its rim must drop in one pixel,
_DEEP = 10.0  # unless it is this many deviations of the light deep.
_STRIKING = 12.0  # Squared deviations. Only the excess over this counts towards a region's case,
_CASE = 60.0  # which must reach this: one pixel of 8.5 deviations, or several of fewer.
_SWEEPS = 3  # Each carries messages down, up, right and left across the whole picture.

_AFTER, _BEFORE = np.s_[..., 1:, :], np.s_[..., :-1, :]


class _Maps(NamedTuple):
    """What is known of each pixel. Errors and steps are squared."""

    picture: np.ndarray
    residual: np.ndarray
    error: np.ndarray
    variance: np.ndarray
    glint: np.ndarray
    unknown: np.ndarray
    evidence: np.ndarray
    step: np.ndarray  # The sharpest step to a neighbour.
    jump: np.ndarray  # The same in variances, where the pixel is the worse of the two.


def find_damage(
    picture: np.ndarray, expected: np.ndarray, unknown: np.ndarray, allowed: Tolerance
) -> np.ndarray:
    """The (h, w) damage mask of a (c, h, w) picture, without its `unknown` pixels."""
    residual, variance = picture - expected, allowed.variance
    error = energy(residual)
    surprise = error / (variance + (_SHADOW * allowed.light) ** 2)
    wide = _wide_part(error > np.maximum(allowed.wide_light**2, 4 * variance))
    evidence = np.minimum(2 * np.log1p(surprise / 9), _MOST) + np.float32(2) * wide
    evidence -= 1 / (1 + error / (4 * variance)) + _PRIOR
    glint = (_GLINT * allowed.glint) ** 2
    step, jump = np.zeros((2, *error.shape), np.float32)
    maps = _Maps(picture, residual, error, variance, glint, unknown, evidence, step, jump)
    down = _weigh_edges(maps, allowed.floor)
    across = _weigh_edges(_Maps(*(values.mT for values in maps)), allowed.floor).T
    messages = np.zeros((4, *error.shape), np.float32)
    _propagate(evidence, np.ascontiguousarray(down), np.ascontiguousarray(across), messages)
    found = (evidence > 0) & ~unknown
    if not found.any():
        return found

    # Solid parts are judged apart from the scratches that cross them, whose rims are all sharp.
    solid = solid_part(found)
    found &= ~solid | _unlike_light(solid, wide, maps, allowed.light_level) | (jump > _CASE)
    surprise = np.maximum(surprise, jump) * variance / (variance + allowed.blur)
    case = np.clip(surprise - _STRIKING, 0, 2 * _CASE) + wide
    labels, count = _regions(found)
    found = (_totals(case, labels, count, found) > _CASE).take(labels)
    fringe = grow(found & solid) & (error > 4 * (variance + allowed.light**2)) & ~unknown
    return found | fringe


def _weigh_edges(maps: _Maps, floor: float) -> np.ndarray:
    """Add what the differences between rows say to the maps, and return the bonds between rows."""
    change = maps.residual[_AFTER] - maps.residual[_BEFORE]
    unexplained, contrast = energy(change), energy(maps.picture[_AFTER] - maps.picture[_BEFORE])
    seen = ~(maps.unknown[_AFTER] | maps.unknown[_BEFORE])
    usual = maps.variance[_AFTER] + maps.variance[_BEFORE]
    ratios = np.where(sample(seen), sample(unexplained) / sample(usual), np.nan)
    usual *= np.fmax(quantile(ratios, 0.5), 0) / 0.455  # The median of a squared normal deviate.
    usual += floor**2

    # A step is sharp as far as it exceeds the steps of the same sign on both sides of it.
    size, alike = np.abs(change), change[_AFTER] * change[_BEFORE] > 0
    sharp = size.copy(order="K")
    sharp[_AFTER] -= size[_BEFORE] * alike
    sharp[_BEFORE] -= size[_AFTER] * alike
    step = np.minimum(energy(np.maximum(sharp, 0)), 4 * contrast) * seen
    jump = step / (usual + maps.glint[_AFTER])
    blame = np.clip(2 * np.log1p(jump / _STRIKING) - 1, 0, _MOST)

    flat = 1 / (1 + contrast / (0.7 * floor) ** 2) ** 2
    error = maps.error[_AFTER]
    shared = _DETAIL / 2 * np.clip(np.log((unexplained + usual) / (contrast + usual)), -2, 2)
    shared += _BLANK / 2 * flat * usual / (usual + 4 * floor**2) * error / (error + usual / 4)
    shared *= seen
    later = error > maps.error[_BEFORE]
    for side, worse in ((_AFTER, later), (_BEFORE, ~later)):
        maps.evidence[side] += shared + blame * worse
        np.maximum(maps.step[side], step, out=maps.step[side])
        np.maximum(maps.jump[side], jump * worse, out=maps.jump[side])
    edge = np.minimum(unexplained, contrast) / (4 * usual)
    return (_BOND / (1 + edge) + _FLAT_BOND * flat) * seen


def _wide_part(mask: np.ndarray) -> np.ndarray:
    """The parts of a mask that nearly fill a large square."""
    side = max(int(min(mask.shape) * _WIDE) | 1, 5)
    if np.count_nonzero(mask) < 0.9 * side**2:
        return np.zeros_like(mask)
    full = ndimage.uniform_filter(mask.astype(np.float32), side, mode="constant") > 0.9
    return mask & ndimage.maximum_filter(full, side) if full.any() else full


def _unlike_light(solid: np.ndarray, wide: np.ndarray, maps: _Maps, light: float) -> np.ndarray:
    """The regions that are too sharp, too deep or too wide to be a shadow or a highlight."""
    labels, count = _regions(solid)

    def mean(values: np.ndarray, where: np.ndarray) -> np.ndarray:
        sizes = _totals(where, labels, count, where)
        return (_totals(values, labels, count, where) / np.maximum(sizes, 1)).astype(np.float32)

    depth = mean(np.sqrt(maps.error), solid)
    drop = mean(np.minimum(np.sqrt(maps.step), depth.take(labels)), solid & grow(~solid))
    unlike = (drop > _SHARP_RIM * depth) | (depth > _DEEP * light) | (mean(wide, solid) > 0.3)
    return unlike.take(labels)


def _regions(mask: np.ndarray) -> tuple[np.ndarray, int]:
    return ndimage.label(mask, np.ones((3, 3), bool))


def _totals(values: np.ndarray, labels: np.ndarray, count: int, where: np.ndarray) -> np.ndarray:
    return np.bincount(labels[where], values[where], count + 1)


@jit
def _propagate(
    belief: np.ndarray, down: np.ndarray, across: np.ndarray, messages: np.ndarray
) -> None:
    """Turn evidence into beliefs, in place. With two labels a message is a clipped difference.

    `messages` holds what each pixel last heard from above, below, the left and the right.
    """
    for sweep in range(4 * _SWEEPS):
        side = sweep % 4
        vertical, back = int(side < 2), side % 2
        bonds = down if vertical else across
        rows, columns = bonds.shape
        # A sweep along rows takes a few of them abreast, since each step waits for the last.
        abreast = 1 if vertical else 8
        for first in range(0, rows, abreast):
            for j in range(columns):
                for i in range(first, min(first + abreast, rows)):
                    row, column = (rows - 1 - i, columns - 1 - j) if back else (i, j)
                    y, x = (
                        np.uint64(row + vertical * back),
                        np.uint64(column + (1 - vertical) * back),
                    )
                    v = np.uint64(row + vertical * (1 - back))
                    u = np.uint64(column + (1 - vertical) * (1 - back))
                    bond = bonds[np.uint64(row), np.uint64(column)]
                    message = min(max(belief[y, x] - messages[side ^ 1, y, x], -bond), bond)
                    belief[v, u] += message - messages[side, v, u]
                    messages[side, v, u] = message
