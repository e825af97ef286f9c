"""Scores of whole rows: how far each lies from the bulk, inside the subspace as well as from it.

Several distances are multiplied. Rows with no order get a robust Mahalanobis distance, a
column-by-column one, and the distance to their nearest typical rows. A series gets Mahalanobis
distances of its values, of their running mean, and of the difference of the two.
"""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.axes import principal_axes
from ranksplit.anomalies.blocks import mirrored, row_blocks, sample_rows, with_margin
from ranksplit.anomalies.robust import Scaling, quantiles
from ranksplit.support.threads import Workers

# The running mean covers 15 rows, after a median of three that keeps spikes out of it.
REACH = 8
# A series' scores are averaged over each of these numbers of rows: faults last, noise does not.
WINDOWS = (5, 15, 45)
# For the values, their fast part and their slow part: the share of rows that define the bulk.
# A lasting fault can fill a third of a short record, and shows in the slow part.
BULK = (0.85, 0.75, 0.6)
# Added to every variance, so that a relation that is nearly exact does not rule the distance.
RIDGE_SERIES, RIDGE_ROWS = 0.005, 0.03
# Directions kept of a wide table; the rest share one variance. Fewer do to choose the bulk's rows.
MAX_AXES, ROUGH_AXES = 128, 32
# The nearest eighth of the prototypes: a cluster of odd rows cannot vouch for itself.
PROTOTYPES, NEAREST = 256, 1 / 8
# Prototypes come from this share of the rows, the nearest to the bulk.
TYPICAL = 0.95
# Rows sampled for each column. With fewer, those rows would seem nearer than all the others.
ROWS_PER_COLUMN = 60
# Past this many cells distances are in float32, which is twice as fast, and good to a millionth.
LARGE = 2**18
# Refits on the nearest rows (Rousseeuw and Van Driessen's concentration steps).
STEPS = 3


class Ellipsoid(NamedTuple):
    """The squared distance of x is |y|^2 - |axes y|^2, for y = (x - centre) / scale."""

    centre: np.ndarray
    scale: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(
        cls, values: np.ndarray, centre: np.ndarray, scale: np.ndarray, bulk: float, ridge: float
    ) -> Self:
        Z = (values - centre.astype(values.dtype)) / scale.astype(values.dtype)
        width = Z.shape[1]
        distances = np.vecdot(Z, Z)
        for step in range(1, STEPS + 1):
            kept = Z[distances <= np.quantile(distances, bulk, method="higher")]
            mean = kept.mean(axis=0)
            kept -= mean
            most = ROUGH_AXES if step < STEPS and width > MAX_AXES else MAX_AXES
            rank = min(most, len(kept) // 4, width - 1)
            variances, axes = principal_axes(kept, max(rank, 1))
            total = np.vecdot(kept, kept).sum(dtype=np.float64) / len(kept)
            rest = max(total - variances[:rank].sum(), 0) / (width - rank) + ridge
            weights = np.sqrt(np.maximum(1 - rest / (variances[:rank] + ridge), 0))
            axes = axes[:rank] * weights[:, None]
            if step < STEPS:
                distances = cls(mean, np.ones(width), axes).distances(Z)
        return cls(centre + mean * scale, scale * np.sqrt(rest), axes)

    def distances(self, values: np.ndarray) -> np.ndarray:
        centre, scale, axes = (part.astype(values.dtype, copy=False) for part in self)
        y = values - centre
        y /= scale
        t = y @ axes.T
        return np.maximum(np.einsum("ij,ij->i", y, y) - np.einsum("ij,ij->i", t, t), 0)


class Bulk(NamedTuple):
    """Where most rows lie."""

    width: np.ndarray  # Each column's spread, tails included.
    level: Ellipsoid
    fast: Ellipsoid | None
    slow: Ellipsoid | None
    prototypes: np.ndarray | None

    @classmethod
    def fit(cls, rows: Rows, ordered: bool, rng: np.random.Generator) -> Self:
        sample = sample_rows(rows.X.shape, rng, ROWS_PER_COLUMN * rows.X.shape[1])
        standard = rows.standard(sample)
        width = _width(standard, rows.scaling.floor)
        zeros, ones = np.zeros(len(width)), np.ones(len(width))
        if not ordered:
            values = _squeeze(standard, width, 1)
            level = Ellipsoid.fit(values, zeros, ones, 0.75, RIDGE_ROWS)
            # Evenly by distance, so that luck cannot give a far cluster more than its share.
            ranked, count = np.argsort(level.distances(values)), min(PROTOTYPES, len(values))
            picked = ranked[
                np.linspace(0, max(TYPICAL * len(ranked), count - 1), count).astype(int)
            ]
            return cls(width, level, None, None, values[picked])

        def gather(part: slice) -> list[np.ndarray]:
            around = mirrored(sample[part] + np.arange(-REACH, REACH + 1)[:, None], len(rows.X))
            return [view[0] for view in _views(rows.standard(around), width)]

        def stretch(part: slice) -> list[np.ndarray]:
            picked = sample[slice(*np.searchsorted(sample, [part.start, part.stop]))] - part.start
            return [view[picked] for view in _views(rows.around(part), width)]

        if len(rows.X) < REACH * len(sample):
            parts = rows.workers.map(stretch, row_blocks(*rows.X.shape))
        else:
            parts = rows.workers.map(gather, row_blocks(len(sample), len(width) * REACH))
        values, fast, slow = (np.concatenate(view) for view in zip(*parts, strict=True))
        floor = rows.scaling.floor / width
        # Running means overlap, so a short, wide table has too few to show how its columns vary.
        scarcity = len(width) / (BULK[2] * min(len(rows.X) / (2 * REACH), len(sample)))
        ridge = RIDGE_SERIES + max(scarcity - 1.5, 0) / 5
        tasks = [
            lambda: Ellipsoid.fit(slow, *_densest_half(slow, floor / 4), BULK[2], ridge),
            lambda: Ellipsoid.fit(fast, zeros, _width(fast, floor), BULK[1], RIDGE_SERIES),
            lambda: Ellipsoid.fit(values, zeros, ones, BULK[0], RIDGE_SERIES),
        ]
        fits = rows.workers.map(lambda task: task(), tasks)
        return cls(width, fits[2], fits[1], fits[0], None)

    def log_distances(self, rows: Rows) -> np.ndarray:
        parts = rows.workers.map(lambda part: self._block(rows, part), row_blocks(*rows.X.shape))
        logs = np.concatenate(parts).astype(np.float64)
        if self.prototypes is not None:
            return logs
        # The median keeps one wild row from raising its neighbours.
        calm = _median_of_three(with_margin(logs, slice(0, len(logs)), 1))
        reach = max(WINDOWS) // 2
        weights = np.sum([np.pad(np.full(n, 1 / n), reach - n // 2) for n in WINDOWS], axis=0)
        means = np.convolve(with_margin(calm, slice(0, len(calm)), reach), weights, "valid")
        return (logs + means) / (1 + len(WINDOWS))

    def _block(self, rows: Rows, part: slice) -> np.ndarray:
        if self.fast is not None and self.slow is not None:
            views = _views(rows.around(part), self.width)
            shapes = self.level, self.fast, self.slow
            distances = [shape.distances(view) for shape, view in zip(shapes, views, strict=True)]
        else:
            assert self.prototypes is not None
            values = _squeeze(rows.standard(part), self.width, 1)
            near = _to_nearest(values, self.prototypes.astype(values.dtype, copy=False))
            apart = np.abs(values).sum(axis=1) ** 2 / values.shape[1]
            distances = [self.level.distances(values), apart, near, near]
        # The offset keeps a row at the very centre from counting as extremely normal.
        offset = 0.02 * len(self.width) + 0.5
        return np.mean([np.log(distance + offset) for distance in distances], axis=0)


class Rows(NamedTuple):
    """A table's rows in standard units, made when asked for, with gaps filled from `expected`."""

    X: np.ndarray
    expected: np.ndarray
    scaling: Scaling
    workers: Workers

    def around(self, part: slice) -> np.ndarray:
        """These rows and REACH more on each side, mirrored at the table's ends."""
        start, stop = part.start - REACH, part.stop + REACH
        inside = start >= 0 and stop <= len(self.X)
        rows = slice(start, stop) if inside else mirrored(np.arange(start, stop), len(self.X))
        return self.standard(rows)

    def standard(self, rows: slice | np.ndarray) -> np.ndarray:
        values = self.X[rows]
        gaps = np.isnan(values)
        if gaps.any():
            values = np.where(gaps, self.expected[rows], values)
        precision = np.float32 if self.X.size > LARGE else np.float64
        return self.scaling.apply(values).astype(precision, copy=False)


def _width(Z: np.ndarray, floor: np.ndarray) -> np.ndarray:
    size = np.abs(Z, order="F")
    np.minimum(size, 3 * np.maximum(quantiles(size, 0.95)[0], floor).astype(Z.dtype), out=size)
    return np.maximum(np.sqrt(np.vecdot(size.T, size.T) / len(Z)), floor)


def _squeeze(Z: np.ndarray, width: np.ndarray, knee: float) -> np.ndarray:
    """Linear up to `knee` widths and logarithmic beyond, so one column cannot rule a row."""
    return np.arcsinh(Z / (knee * width).astype(Z.dtype)) * knee


def _views(Z: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, their fast part and their slow part; REACH rows shorter at each end."""
    values = _squeeze(Z, width, 3)
    calm = _median_of_three(values)
    threes = calm[:-2] + calm[1:-1] + calm[2:]
    slow = (threes[:-12] + threes[3:-9] + threes[6:-6] + threes[9:-3] + threes[12:]) / 15
    return values[REACH:-REACH], values[REACH:-REACH] - slow, slow


def _median_of_three(x: np.ndarray) -> np.ndarray:
    low, high = np.minimum(x[:-2], x[2:]), np.maximum(x[:-2], x[2:])
    return np.maximum(low, np.minimum(high, x[1:-1]))


def _densest_half(values: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the Gaussian-equivalent deviation of each column's shortest half."""
    ranked = np.sort(np.asfortranarray(values), axis=0)
    half, columns = len(values) // 2, np.arange(values.shape[1])
    lengths = ranked[half:] - ranked[: len(values) - half]
    first = lengths.argmin(axis=0)
    least = np.maximum(0.1 * values.std(axis=0), floor)
    return ranked[first + half // 2, columns], np.maximum(lengths[first, columns] / 1.349, least)


def _to_nearest(values: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """The mean squared distance to the nearest prototypes but the first, which may be the row."""
    count = max(int(NEAREST * len(prototypes)), 1)
    distances = values @ (-2 * prototypes.T)
    distances += np.einsum("ij,ij->i", prototypes, prototypes)
    distances.sort()
    nearest = distances[:, min(1, len(prototypes) - 1) : count + 1].mean(axis=1)
    return np.maximum(nearest + np.einsum("ij,ij->i", values, values), 0)
