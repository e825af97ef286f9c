"""The compiled step that sets a row's odd cells aside, worst first.

A row y, in units of each column's noise, has the precision matrix I - A A'. With the cells R set
aside, M = (I - A_R' A_R)^-1 and t = M A_K' y_K over the kept cells K, let g = y - A t and
d = 1 - diag(A M A'). Against its prediction from the other kept cells, a kept cell then has the
residual g / d with variance 1 / d, and a cell set aside has the residual g with variance 2 - d.
Setting one more aside is a rank-one change of M, t and d.
"""

import numpy as np

from ranksplit.support.jit import jit

# A cell with less leverage than this barely moves the others, so many can go in one round. That
# keeps the work on a wide row linear in its length.
LIGHT = 0.02
# Rounding can push a vanishing d below zero.
TINY = 1e-12


@jit
def peel(
    g: np.ndarray,
    t: np.ndarray,
    aside: np.ndarray,
    basis: np.ndarray,
    d0: np.ndarray,
    limits: np.ndarray,
    spare: int,
    trust: np.ndarray,
    M: np.ndarray,
    work: np.ndarray,
) -> None:
    """Turn `g` into residuals, mark odd cells in `aside`, and fill `trust`.

    `trust` is a residual's deviation with no cell aside, over its deviation here.

    `g` and `t` come in as if no cell were aside, and `basis` is A'. A cell is odd while its squared
    standardised residual exceeds its entry of `limits`. Each row keeps `spare` cells and half of
    the rest. `M` (rank x rank) and `work` (5 x columns) are scratch space.
    """
    rank, width = basis.shape
    d, v, c, a, y = work[0], work[1], work[2], work[3], work[4]
    for i in range(len(g)):
        row, out, scores = g[i], aside[i], t[i]
        known = odd = 0
        for j in range(width):
            known += out[j]
            odd += row[j] * row[j] > limits[j] * d0[j]
        if known + odd == 0:
            for j in range(width):
                trust[i, j] = 1.0
                row[j] /= d0[j]
            continue

        for j in range(width):
            d[j], y[j] = d0[j], row[j]
        for k in range(rank):
            for j in range(width):
                y[j] += basis[k, j] * scores[k]
            for m in range(rank):
                M[k, m] = k == m
        allowed = (width - known - spare + 1) // 2
        worst, bar, given = -1, 0.0, known > 0
        while True:
            # The first round takes the cells given; later ones the worst, then its light peers.
            for step in range(-1, width):
                j = worst if step < 0 else step
                if j < 0 or out[j] != given:
                    continue
                if step >= 0 and not given:
                    light = 1 - d[j] < LIGHT and worst >= 0 and allowed > 0
                    if not light or row[j] * row[j] <= max(bar, limits[j]) * d[j]:
                        continue
                gap, leverage = y[j], 0.0
                for k in range(rank):
                    a[k] = basis[k, j]
                    gap -= a[k] * scores[k]
                if step >= 0 and not given and gap * gap <= max(bar, limits[j]):
                    continue
                for k in range(rank):
                    total = 0.0
                    for m in range(rank):
                        total += M[k, m] * a[m]
                    v[k] = total
                    leverage += total * a[k]
                weight = 1 / max(abs(1 - leverage), TINY)
                for k in range(rank):
                    pull = v[k] * weight
                    scores[k] -= pull * gap
                    for m in range(rank):
                        M[k, m] += pull * v[m]
                if leverage >= LIGHT:
                    for m in range(width):
                        c[m] = 0.0
                    for k in range(rank):
                        pull = v[k]
                        for m in range(width):
                            c[m] += basis[k, m] * pull
                    for m in range(width):
                        d[m] -= c[m] * c[m] * weight
                out[j] = True
                allowed -= not given

            for j in range(width):
                row[j] = y[j]
            for k in range(rank):
                pull = scores[k]
                for j in range(width):
                    row[j] -= basis[k, j] * pull
            worst, top, given = -1, 0.0, False
            for j in range(width):
                size = row[j] * row[j] / max(d[j], TINY)
                if size > top and size > limits[j] and not out[j]:
                    worst, top = j, size
            if worst < 0 or allowed <= 0:
                break
            bar = top / 4

        for j in range(width):
            variance = 2 - d[j] if out[j] else 1 / max(d[j], TINY)
            trust[i, j] = min(1.0, 1 / np.sqrt(variance * d0[j]))
            row[j] *= 1.0 if out[j] else variance
