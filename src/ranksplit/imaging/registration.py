"""Estimating the small rigid motion between two pictures of one scene.

The estimate is inverse compositional Lucas-Kanade (Baker and Matthews, 2004), coarse to fine, on a
few dozen textured patches. Each patch has a gain and an offset of its own, so changes of light do
not read as motion, and patches that match badly (objects, damage) lose their weight.
"""

import itertools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ranksplit.imaging.geometry import Motion
from ranksplit.support.errors import InputError
from ranksplit.support.jit import jit

_SIDE = 8  # Of a patch: small enough for the light to be even across it.
_COARSEST = 24  # The pyramid stops before its short side falls under this.
_REACH = 3  # Pixels searched at the coarsest level: 6% to 12% of the short side.
_COARSE_PATCHES = 30  # Coarse levels only have to come within a pixel.
_MISFIT_FLOOR = 0.02  # Interpolation leaves this much of a patch unexplained.
LEAST_MOTION = 0.1  # Pixels. Resampling for less blurs more than it corrects.
_LEAST_WALD = 20.0  # Squared standard errors from rest; chance passes it once in 5,000.
_LEAST_MATCH = 0.5  # Best-fitting unrelated pictures score under this.
_MOST_ANGLE = 0.35  # Radians. Patches are not turned, so an estimate beyond this has run away.
_SETTLED = 0.01  # Pixels: the step at which the finest level stops.


class Reference:
    """A grey picture, prepared once so that others can be registered against it quickly.

    Parameters
    ----------
    image
        (h, w), of any real dtype and scale.
    rotation
        Estimate a rotation (up to about 8 degrees) as well as a shift.
    patches
        About how many patches to follow at full size. More are slower and more exact.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> scene = gaussian_filter(np.random.default_rng(0).random((120, 160)), 2)
    >>> motion = Reference(scene).estimate(np.roll(scene, 3, axis=1))
    >>> round(motion.dy), round(motion.dx)
    (0, 3)
    """

    def __init__(self, image: np.ndarray, *, rotation: bool = False, patches: int = 100) -> None:
        self.shape, self.rotation = image.shape, rotation
        if image.ndim != 2:
            raise InputError(f"Registration takes a grey picture, not one of shape {image.shape}.")
        self._levels = [
            _Level(layer, depth, self.shape, _COARSE_PATCHES if depth else patches)
            for depth, layer in enumerate(_pyramid(image))
            if min(layer.shape) >= 2 * _SIDE
        ]

    def estimate(self, image: np.ndarray) -> Motion:
        """The motion of a grey picture; exactly `Motion()` unless there is clear evidence."""
        if image.shape != self.shape:
            raise InputError(f"The picture is {image.shape}, but its reference is {self.shape}.")
        if not self._levels:
            return Motion()
        image = np.ascontiguousarray(image, np.float32)
        finest, pose = self._levels[0], np.zeros(3)
        at_rest, matched, _ = finest.refine(image, pose, self.rotation, steps=1)
        if matched > 0.5 and Motion(*pose).largest(self.shape) < LEAST_MOTION / 2:
            return Motion()

        layers, pose = _pyramid(image), np.zeros(3)
        match, matched, wald = self._descend(layers, pose)
        # Most motions are within a pixel at the coarsest level, and need no search.
        if matched <= 0.5 and (start := self._levels[-1].search(layers[-1])).any():
            pose = start
            match, matched, wald = self._descend(layers, pose)
        motion = Motion(*pose.tolist())
        clear = match > max(at_rest, _LEAST_MATCH) and wald > _LEAST_WALD
        usable = motion.largest(self.shape) >= LEAST_MOTION and abs(motion.angle) < _MOST_ANGLE
        return motion if clear and usable else Motion()

    def _descend(self, layers: list[np.ndarray], pose: np.ndarray) -> tuple[float, float, float]:
        for level, layer in zip(self._levels[:0:-1], layers[:0:-1], strict=True):
            level.refine(layer, pose, self.rotation, steps=6)
        return self._levels[0].refine(layers[0], pose, self.rotation, steps=10)


class _Level:
    """The most textured patch of each grid cell, with its gradients, at one size."""

    def __init__(self, layer: np.ndarray, depth: int, shape: tuple[int, ...], count: int) -> None:
        self.scale = float(2**depth)
        self.settled = _SETTLED if depth == 0 else 10 * _SETTLED
        windows = sliding_window_view(layer, (_SIDE + 2, _SIDE + 2))
        cell = max(math.sqrt(windows.shape[0] * windows.shape[1] / count), _SIDE / 2)
        # Nine candidates a cell, so that preparing costs the same for any size of picture.
        ys, xs = (
            np.linspace(0, n - 1, 3 * max(1, round(n / cell))).astype(np.int64).reshape(-1, 3)
            for n in windows.shape[:2]
        )
        y, x = (a.reshape(-1, 9) for a in np.broadcast_arrays(ys[:, None, :, None], xs[:, None]))
        framed = windows[y, x].astype(np.float64)
        planes = np.stack(
            [
                framed[..., 1:-1, 1:-1],
                (framed[..., 2:, 1:-1] - framed[..., :-2, 1:-1]) / 2,
                (framed[..., 1:-1, 2:] - framed[..., 1:-1, :-2]) / 2,
            ],
            axis=2,
        ).reshape(*y.shape, 3, -1)
        planes -= planes.mean(axis=-1, keepdims=True)
        norms = np.maximum(np.linalg.norm(planes[:, :, :1], axis=-1, keepdims=True), 1e-30)
        look = planes[:, :, :1] / norms
        # What a gain or an offset could explain says nothing about motion.
        planes[:, :, 1:] -= (planes[:, :, 1:] * look).sum(axis=-1, keepdims=True) * look
        texture = np.square(planes[:, :, 1:]).sum(axis=(2, 3)) * (norms[:, :, 0, 0] > 1e-30)
        cells = np.flatnonzero(texture.max(axis=1) > 1e-6 * texture.max())
        best = cells, texture.argmax(axis=1)[cells]
        self.planes = (planes[best] / norms[best]).astype(np.float32)
        slopes = self.planes[:, 1:].astype(np.float64)
        curvature = (slopes @ slopes.transpose(0, 2, 1))[:, [0, 0, 1], [0, 1, 1]]
        corners = np.column_stack([y[best], x[best]]) + 1
        arms = corners + _SIDE / 2 - np.array(shape) / (2 * self.scale)
        self.places = np.column_stack([corners, arms, curvature])

    def search(self, layer: np.ndarray) -> np.ndarray:
        """The best whole shift. Far ones must match better, so a repeating pattern stays put."""
        fits, pose, best, shift = np.empty((len(self.places), 3)), np.zeros(3), 0.0, (0, 0)
        for dy, dx in itertools.product(range(-_REACH, _REACH + 1), repeat=2):
            pose[0], pose[1] = dy, dx
            match = _compare(layer, self.places, self.planes, fits, pose)
            if (match := match / (1 + 0.05 * (abs(dy) + abs(dx)))) > best:
                best, shift = match, (dy, dx)
        return np.array([*shift, 0]) * self.scale

    def refine(
        self, layer: np.ndarray, pose: np.ndarray, rotation: bool, *, steps: int
    ) -> tuple[float, float, float]:
        pose[:2] /= self.scale
        fits = np.empty((len(self.places), 3))
        figures = _refine(
            layer, self.places, self.planes, fits, pose, rotation, steps, self.settled
        )
        pose[:2] *= self.scale
        return figures


def _pyramid(image: np.ndarray) -> list[np.ndarray]:
    layers = [np.ascontiguousarray(image, np.float32)]
    while min(layers[-1].shape) >= 2 * _COARSEST:
        height, width = layers[-1].shape
        layers.append(np.empty((height // 2, width // 2), np.float32))
        _halve(layers[-2], layers[-1], np.empty(width + 2, np.float32))
    return layers


@jit
def _halve(image: np.ndarray, out: np.ndarray, line: np.ndarray) -> None:
    """Filter with (1 3 3 1) / 8 both ways and keep every second sample."""
    height, width = image.shape
    three, norm = np.float32(3), np.float32(1 / 64)
    for y in range(out.shape[0]):
        above, below = max(2 * y - 1, 0), min(2 * y + 2, height - 1)
        for x in range(width):
            inner = image[2 * y, x] + image[2 * y + 1, x]
            line[x + 1] = image[above, x] + image[below, x] + three * inner
        line[0], line[width + 1] = line[1], line[width]
        for x in range(out.shape[1]):
            inner = line[2 * x + 1] + line[2 * x + 2]
            out[y, x] = (line[2 * x] + line[2 * x + 3] + three * inner) * norm


@jit
def _compare(
    image: np.ndarray, places: np.ndarray, planes: np.ndarray, fits: np.ndarray, pose: np.ndarray
) -> float:
    """Fill `fits` with each patch's unexplained share and its pull in y and x.

    Returns how well the patches match: the mean of -log(unexplained share), 0 for not at all.
    """
    cos, sin = math.cos(pose[2]) - 1, math.sin(pose[2])
    one = np.uint64(1)
    match, seen = 0.0, 0
    for k in range(len(places)):
        y = places[k, 0] + pose[0] + cos * places[k, 2] - sin * places[k, 3]
        x = places[k, 1] + pose[1] + sin * places[k, 2] + cos * places[k, 3]
        fits[k, 0], fits[k, 1], fits[k, 2] = 1.0, 0.0, 0.0
        if not (0 <= y < image.shape[0] - _SIDE and 0 <= x < image.shape[1] - _SIDE):
            continue
        seen += 1
        top, left = np.uint64(y), np.uint64(x)
        fy, fx, level = np.float32(y - top), np.float32(x - left), image[top, left]
        total = squares = along = pull_y = pull_x = np.float32(0)
        for i in range(_SIDE):
            row = top + np.uint64(i)
            for j in range(planes.shape[2] // _SIDE):
                column, at = left + np.uint64(j), np.uint64(i * _SIDE + j)
                a, b = image[row, column], image[row, column + one]
                a += fy * (image[row + one, column] - a)
                b += fy * (image[row + one, column + one] - b)
                value = a + fx * (b - a) - level
                total += value
                squares += value * value
                along += value * planes[k, 0, at]
                pull_y += value * planes[k, 1, at]
                pull_x += value * planes[k, 2, at]
        spread = squares - total * total / (_SIDE * _SIDE)
        if along > 0 and spread > 0:
            fits[k, 0] = max(1 - along * along / spread, 0.0)
            fits[k, 1], fits[k, 2] = -pull_y / along, -pull_x / along
            match -= math.log((fits[k, 0] + _MISFIT_FLOOR) / (1 + _MISFIT_FLOOR))
    # A pose that pushes most patches out of view is not credited for the few left.
    return match / max(seen, 0.7 * len(places), 1.0)


@jit
def _refine(
    image: np.ndarray,
    places: np.ndarray,
    planes: np.ndarray,
    fits: np.ndarray,
    pose: np.ndarray,
    rotation: bool,
    steps: int,
    settled: float,
) -> tuple[float, float, float]:
    """Reweighted Gauss-Newton steps on `pose`.

    Returns the match before the last step, the share of patches that fit well, and the Wald
    statistic of the pose against rest, its variance taken from the scatter of the patches' pulls.
    """
    match = matched = wald = 0.0
    for _ in range(steps):
        match = _compare(image, places, planes, fits, pose)
        if match <= 0:
            return 0.0, 0.0, 0.0
        typical = matched = 0.0
        for k in range(len(places)):
            typical += 1 / (fits[k, 0] + _MISFIT_FLOOR)
            matched += (fits[k, 0] < 0.25) / len(places)
        typical = len(places) / typical
        yy = yx = xx = ya = xa = aa = by = bx = ba = signal = scatter = 0.0
        for k in range(len(places)):
            weight = (1 - fits[k, 0]) / (fits[k, 0] + typical) / (fits[k, 0] + typical)
            hyy, hyx, hxx = weight * places[k, 4], weight * places[k, 5], weight * places[k, 6]
            py, px = weight * fits[k, 1], weight * fits[k, 2]
            ty, tx = -places[k, 3] * rotation, places[k, 2] * rotation
            ky, kx = hyy * ty + hyx * tx, hyx * ty + hxx * tx
            yy, yx, xx, by, bx = yy + hyy, yx + hyx, xx + hxx, by + py, bx + px
            ya, xa, aa, ba = ya + ky, xa + kx, aa + ky * ty + kx * tx, ba + py * ty + px * tx
            my, mx = pose[0] + pose[2] * ty, pose[1] + pose[2] * tx
            signal += hyy * my * my + 2 * hyx * my * mx + hxx * mx * mx
            pull = py * my + px * mx
            scatter += pull * pull
        wald = signal * signal / (scatter + 1e-30)
        # A little damping leaves alone what the picture cannot show, such as motion along stripes.
        damping = 2e-3 * (yy + xx) + 1e-30
        yy, xx, aa = yy + damping, xx + damping, 1.002 * aa + damping
        yy, yx, xx = yy - ya * ya / aa, yx - ya * xa / aa, xx - xa * xa / aa
        by, bx = by - ya * ba / aa, bx - xa * ba / aa
        dy, dx = (
            (xx * by - yx * bx) / (yy * xx - yx * yx),
            (yy * bx - yx * by) / (yy * xx - yx * yx),
        )
        turn = (ba - ya * dy - xa * dx) / aa
        pose[0], pose[1], pose[2] = pose[0] + dy, pose[1] + dx, pose[2] + turn
        if abs(dy) + abs(dx) + abs(turn) * image.shape[1] / 2 < settled:
            break
    return match, matched, wald
