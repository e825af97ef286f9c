"""The compiled step that sets a row's odd cells aside, worst first.

A row y, in units of each column's noise, has the precision matrix I - A A'. With the cells R set
aside, M = (I - A_R' A_R)^-1 and t = M A_K' y_K over the kept cells K, let g = y - A t and
d = 1 - diag(A M A'). Against its prediction from the other kept cells, a kept cell then has the
residual g / d with variance 1 / d, and a cell set aside has the residual g with variance 2 - d.
Setting one more aside is a rank-one change of M, t and d.
"""

import numpy as np

from ranksplit.support.jit import jit

# Setting aside a cell with less leverage than this barely changes d, which is then left as it is.
# That keeps the work on a wide row linear in its length.
LIGHT = 0.02
# Outliers that mask each other echo more than their residuals show, so echoes count this much more.
ECHO_MARGIN = 2.0
# Rounding can push a vanishing d below zero.
TINY = 1e-12


@jit
def _combine(weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """out = weights @ rows. Four rows go at once, since loads and stores are what it waits for."""
    count, width = rows.shape
    for j in range(width):
        out[j] = 0.0
    for k in range(count % 4):
        a = weights[k]
        for j in range(width):
            out[j] += a * rows[k, j]
    for k in range(count % 4, count, 4):
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(width):
            out[j] += a * rows[k, j] + b * rows[k + 1, j] + c * rows[k + 2, j] + d * rows[k + 3, j]


@jit
def peel(
    Z: np.ndarray,
    aside: np.ndarray,
    basis: np.ndarray,
    columns: np.ndarray,
    spare: int,
    expected: np.ndarray,
    residual: np.ndarray,
    M: np.ndarray,
    work: np.ndarray,
    picks: np.ndarray,
) -> None:
    """Add the odd cells of `Z` to `aside`, and fill `expected` and `residual`.

    `basis` is A'. The rows of `columns` are the mean, the noise, d with no cell aside, and the
    limit past which a squared standardised residual is odd. A residual is narrowed where its
    deviation is more than with no cell aside, and is NaN where the cell was aside already. Each row
    keeps `spare` cells and half of the rest. `M` (rank x rank), `work` (8 x the larger of columns
    and rank) and `picks` (columns + 1) are scratch space.
    """
    rank, width = basis.shape
    mean, noise, d0, limits = columns[0], columns[1], columns[2], columns[3]
    y, before, d, size = work[0], work[1], work[2], work[3]
    blank, g, t, v = work[4], work[5], work[6], work[7]
    c = g  # Scratch space until g is made.
    for i in range(len(Z)):
        count = 0
        for j in range(width):
            value = (Z[i, j] - mean[j]) / noise[j]
            y[j] = 0.0 if aside[i, j] else value
            count += aside[i, j]
        for j in range(width):
            d[j] = d0[j]
            size[j] = 1.0 if aside[i, j] else 0.0
            blank[j] = np.nan if aside[i, j] else 0.0
        for k in range(rank):
            total = 0.0
            for j in range(width):
                total += basis[k, j] * y[j]
            t[k] = total
            for m in range(rank):
                M[k, m] = k == m

        # The first round takes the cells given. A later one takes the worst, and then each odd cell
        # that the echoes of all the others cannot explain.
        allowed, given, echo = (width - count - spare + 1) // 2, True, 0.0
        while True:
            bar = 0.0
            if count:
                count = 0
                for j in range(width):
                    picks[count] = j
                    count += size[j] > 0
                for p in range(0 if given else count):
                    if size[picks[p]] > size[picks[0]]:
                        picks[0], picks[p] = picks[p], picks[0]
                if count > allowed:  # Not all can go, so the worse ones must come first.
                    bar = size[picks[0]] / 4
            for p in range(count):
                j = picks[p]
                gap = y[j]
                for k in range(rank):
                    c[k] = basis[k, j]
                    gap -= c[k] * t[k]
                if not given:
                    sway = 1 / max(before[j], TINY) - 1
                    others = max(echo - sway * size[j], 0.0)
                    least = np.sqrt(limits[j]) + ECHO_MARGIN * np.sqrt(sway * others)
                    if p and (allowed <= 0 or gap * gap <= max(least * least, bar) * before[j]):
                        continue
                    echo, allowed = others, allowed - 1
                leverage = 0.0
                _combine(c, M, v)
                for k in range(rank):
                    leverage += v[k] * c[k]
                weight = 1 / max(abs(1 - leverage), TINY)
                for k in range(rank):
                    pull = v[k] * weight
                    t[k] -= pull * gap
                    for m in range(rank):
                        M[k, m] += pull * v[m]
                if leverage >= LIGHT:
                    _combine(v, basis, c)
                    for m in range(width):
                        d[m] -= c[m] * c[m] * weight
                aside[i, j] = True

            _combine(t, basis, g)
            count, given, echo = 0, False, 0.0
            for j in range(width):
                before[j], g[j] = d[j], y[j] - g[j]
                variance = 1 / max(d[j], TINY)
                square = g[j] * g[j] * variance
                odd = (square > limits[j]) & (not aside[i, j])
                size[j] = square = square if odd else 0.0
                echo += square * (variance - 1)
                count += odd
            if count == 0 or allowed <= 0:
                break

        for j in range(width):
            variance = 2 - d[j] if aside[i, j] else 1 / max(d[j], TINY)
            miss = g[j] * (1.0 if aside[i, j] else variance)
            expected[i, j] = mean[j] + (y[j] - miss) * noise[j]
            residual[i, j] = miss * noise[j] / np.sqrt(max(variance * d0[j], 1.0)) + blank[j]
