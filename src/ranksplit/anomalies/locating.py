"""From rough candidates to drifts: where each starts and ends, and whether it is only an echo."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ranksplit.anomalies.drift import LENGTHS, WEAKEST, steady
from ranksplit.anomalies.result import Stretch
from ranksplit.anomalies.robust import MEAN_SIZE
from ranksplit.support.jit import jit

# A long stretch is checked on this many of its rows.
ENOUGH_ROWS = 256
# A large drift may miss its shape by this share of its size, even where there is little noise.
SLACK = 0.08
# A candidate is dropped when a stronger one has covered this share of its rows.
TRIED = 0.3


def confirm(
    candidates: list[Stretch],
    ladder: list[np.ndarray],
    residual: np.ndarray,
    centre: np.ndarray,
    usual: np.ndarray,
    without: Callable[[int, np.ndarray], np.ndarray],
    set_aside: Callable[[Stretch], None],
) -> list[Stretch]:
    """Locate the candidates in turn, and keep those that no stronger one explains.

    A drift in one column leaks into the residuals of the columns that it predicts, and those
    echoes fade once it is `set_aside`. `without(column, rows)` gives the present residuals of
    cells, were they set aside too.
    """
    found = []
    marks: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(residual), bool))
    for rough in candidates:
        column, rows, tried = rough.column, slice(rough.start, rough.stop), marks[rough.column]
        length = rough.stop - rough.start
        if np.count_nonzero(tried[rows]) > TRIED * length:
            continue
        was = (ladder[0][rough.start // 2 : rough.stop // 2, column] - centre[column]).sum() * 2
        now = np.nansum(residual[rows, column] - centre[column], where=~tried[rows])
        if now * np.sign(was) < abs(was) / 2:
            continue
        near = slice(max(rough.start - length, 0), min(rough.stop + length, len(residual)))
        series = steady(residual[:, column, None], near, usual[column])[:, 0] - centre[column]
        series[tried[near]] = 0
        room = np.empty((2, len(series) + 1))
        start, stop, ramp = _locate(series, rough.start - near.start, rough.stop - near.start, room)
        start, stop = start + near.start, stop + near.start
        free = start + np.flatnonzero(~tried[start:stop])
        tried[start:stop] = True
        if len(free) < min(LENGTHS):
            continue
        picked = free[:: 1 + len(free) // ENOUGH_ROWS]
        values = without(column, picked) - centre[column]
        picked, values = picked[~np.isnan(values)], values[~np.isnan(values)]
        if len(picked) < min(LENGTHS):
            continue
        # The score belongs to the candidate's rows, and to nothing that is much weaker.
        if values.mean() * np.sign(was) * np.sqrt(len(free) * length) < abs(was) / 2:
            continue
        # A faulty sensor shifts its readings. A real event also stirs them, and fits worse.
        shape = picked - start + 1.0 if ramp else np.ones(len(picked))
        misfit = np.abs(values - shape * (values @ shape) / (shape @ shape)).mean()
        allowed = max(MEAN_SIZE * usual[column], SLACK * np.abs(values).mean())
        score = rough.score / max(1, misfit / allowed) ** 0.75
        if score > WEAKEST:
            span = int(free[0]), int(free[-1]) + 1
            found.append(Stretch("drift", column, *span, float(score), ramp))
            set_aside(found[-1])
    return found


@jit
def _locate(series: np.ndarray, start: int, stop: int, room: np.ndarray) -> tuple[int, int, bool]:
    """The step or ramp near these rows that fits best by least squares: its rows, and which.

    `room` is scratch space, 2 x one more than the series.
    """
    sums, moments = room[0], room[1]
    sums[0] = moments[0] = 0.0
    for i in range(len(series)):
        sums[i + 1], moments[i + 1] = sums[i] + series[i], moments[i] + series[i] * i
    best, found = -1.0, (start, stop, False)
    for shape in range(2):
        a, b, top = start, stop, -1.0
        for turn in range(4):  # The end moves, then the start, and each once more.
            ending, top = turn % 2 == 0, -1.0
            for moved in range(a + 1 if ending else 0, len(sums) if ending else b):
                first, last = (a, moved) if ending else (moved, b)
                n, total = float(last - first), sums[last] - sums[first]
                if shape:
                    total = moments[last] - moments[first] - (first - 1) * total
                    n *= (n + 1) * (2 * n + 1) / 6
                if total * total > top * n:
                    top, a, b = total * total / n, first, last
        if top >= best:
            best, found = top, (a, b, shape == 1)
    return found
