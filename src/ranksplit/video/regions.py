"""Connected regions of a mask, found on runs of equal pixels."""

import numpy as np

from ranksplit.support.jit import jit


class Regions:
    """The regions of a boolean picture: those that are set (8-connected) and the gaps between.

    Attributes
    ----------
    mask
        The picture, flat.
    on, area
        For each region, whether it is set, and its size.
    around
        The region just left of each region's first pixel, which surrounds it if it is a hole.
    boxes
        (x0, y0, x1, y1) of each region, the ends exclusive.
    """

    def __init__(self, mask: np.ndarray) -> None:
        self.shape = mask.shape
        self.mask = flat = mask.reshape(-1)
        changes = np.empty(len(flat) + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
        changes[:: self.shape[1]] = True
        self._starts = np.flatnonzero(changes)
        self._labels = np.empty(len(self._starts) - 1, np.int64)
        table = np.empty((len(self._labels), 7), np.int64)
        table = table[: _join(flat, self.shape[1], self._starts, self._labels, table)]
        self.boxes, self.area, self.around = table[:, :4], table[:, 4], table[:, 5]
        self.on = table[:, 6] > 0

    def totals(self, planes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The sum of each flat float32 plane over each chosen region: (planes, regions)."""
        out = np.zeros((len(planes), len(self.on)))
        _total(planes, self._starts, self._labels, chosen, out)
        return out

    def at(self, places: np.ndarray) -> np.ndarray:
        """The region at each flat position."""
        return self._labels[np.searchsorted(self._starts, places, side="right") - 1]

    def paint(self, chosen: np.ndarray) -> np.ndarray:
        """The flat mask of the chosen regions."""
        out = np.zeros(self.shape[0] * self.shape[1], bool)
        self.fill(out.view(np.uint8), chosen, chosen.view(np.uint8))
        return out

    def fill(self, out: np.ndarray, chosen: np.ndarray, values: np.ndarray) -> None:
        """Set the chosen regions of a flat uint8 picture, each to its own value."""
        _fill(self._starts, self._labels, chosen, values, out)

    def holes(self) -> np.ndarray:
        """Which regions are gaps that do not reach the border."""
        x0, y0, x1, y1 = self.boxes.T
        return (x0 > 0) & (y0 > 0) & (x1 < self.shape[1]) & (y1 < self.shape[0]) & ~self.on


@jit
def _join(
    mask: np.ndarray, width: int, starts: np.ndarray, labels: np.ndarray, table: np.ndarray
) -> int:
    """Union-find over runs, each root being its region's first run. Returns the region count."""
    above = 0
    for run in range(len(labels)):
        labels[run] = root = run
        on = mask[starts[run]]
        row = starts[run] // width * width
        low = max(starts[run] - on, row) - width
        high = min(starts[run + 1] + on, row + width) - width
        while starts[above + 1] <= low:
            above += 1
        other = above
        while starts[other] < high:
            if mask[starts[other]] == on:
                top = other
                while labels[top] != top:
                    labels[top] = labels[labels[top]]
                    top = labels[top]
                labels[max(top, root)] = root = min(top, root)
            other += 1
    count = 0
    for run in range(len(labels)):
        y, length = starts[run] // width, starts[run + 1] - starts[run]
        x = starts[run] - y * width
        if labels[run] == run:
            labels[run] = k = count
            count += 1
            table[k, 0], table[k, 1], table[k, 2], table[k, 4] = x, y, 0, 0
            table[k, 5], table[k, 6] = labels[run - (x > 0)], mask[starts[run]]
        else:
            labels[run] = k = labels[labels[run]]
        table[k, 0], table[k, 2] = min(table[k, 0], x), max(table[k, 2], x + length)
        table[k, 3] = y + 1
        table[k, 4] += length
    return count


@jit
def _total(
    planes: np.ndarray, starts: np.ndarray, labels: np.ndarray, chosen: np.ndarray, out: np.ndarray
) -> None:
    for run in range(len(labels)):
        if chosen[labels[run]]:
            for i in range(starts[run], starts[run + 1]):
                for k in range(len(planes)):
                    out[k, labels[run]] += planes[k, i]


@jit
def _fill(
    starts: np.ndarray, labels: np.ndarray, chosen: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for run in range(len(labels)):
        if chosen[labels[run]]:
            value = values[labels[run]]
            for i in range(starts[run], starts[run + 1]):
                out[np.uint64(i)] = value
