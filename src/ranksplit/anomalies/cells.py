"""The sparse part: which cells depart from the low-rank model, and in what way."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ranksplit.anomalies import drift
from ranksplit.anomalies.blocks import by_columns, mirrored, row_blocks, with_margin
from ranksplit.anomalies.locating import confirm
from ranksplit.anomalies.peeling import LIGHT
from ranksplit.anomalies.result import Stretch
from ranksplit.anomalies.robust import Scaling, spread
from ranksplit.anomalies.spikes import (
    MARGIN,
    SHARED,
    Spikes,
    continued,
    middle_neighbours,
    neighbours,
    without_gaps,
)
from ranksplit.anomalies.subspace import Subspace
from ranksplit.support.threads import Workers

# A drift must score this much to be left out of the fit. Leaving out weaker ones would make
# them look stronger the next time.
SURE = 5.0
# A drift of this few rows is as good as spikes, which each row sets aside by itself.
BRIEF = 5
# A ramp's first cell gets this share of its score, since its start is the least certain part.
RAMP_START = 0.7
# A prediction misfires when it leaps by the first many of its column's usual leaps, and by the
# second many times the reading's own. Only cells that score above the third are looked at.
LEAP, LEAP_OVER_OWN, WORTH_A_LOOK = 3.0, 3.0, 3.0
_AROUND = np.arange(-2, 3)[:, None]


class Cells(NamedTuple):
    """`expected` is in the units of the values that were scored."""

    scores: np.ndarray
    worst: np.ndarray  # The highest score in each row.
    expected: np.ndarray
    stretches: list[Stretch]


@dataclass
class Split:
    """A table held as what the subspace expects, and residuals in standard units."""

    X: np.ndarray
    scaling: Scaling
    subspace: Subspace
    stretches: list[Stretch]
    workers: Workers

    def __post_init__(self) -> None:
        # Most of it is never written, and so takes no memory.
        self.aside = np.zeros(self.X.shape, bool)
        for stretch in self.stretches:
            self.aside[stretch.start : stretch.stop, stretch.column] = True
        self.expected = np.empty(self.X.shape, self.X.dtype)
        self.residual = np.empty(self.X.shape, np.float32)
        self.scores = np.empty_like(self.residual)  # Scratch space until they are made.
        self.blocks = row_blocks(*self.X.shape)
        self.workers.map(self._project, self.blocks)

    def _standard(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows in standard units, and which cells are missing or in a stretch."""
        Z = self.scaling.apply(self.X[rows])
        return Z, np.isnan(Z) | self.aside[rows]

    def _project(self, rows: slice) -> None:
        found = self.subspace.residuals(*self._standard(rows))
        self.residual[rows] = found.residual
        np.multiply(found.expected, self.scaling.scale, out=found.expected)
        np.add(found.expected, self.scaling.centre, out=self.expected[rows], casting="same_kind")

    def find_drifts(self, wander: drift.Wander | None = None, brief: bool = True) -> drift.Wander:
        """Add the drifts to `stretches` and set them aside. Without `wander`, learn it here.

        Without `brief`, those of a few dozen rows are not sought.
        """
        usual = self.subspace.spread.astype(self.residual.dtype)
        ladder = drift.block_means(self.residual, usual, self.scores, self.workers)
        if wander is None:
            wander = drift.Wander.fit(ladder, usual, self.scaling.floor, self.workers)
        swaying = self.subspace.leverage() >= LIGHT
        stale = np.zeros(len(self.X), bool)

        def without(column: int, rows: np.ndarray) -> np.ndarray:
            if not swaying[column] or len(rows) <= BRIEF:
                return self.residual[rows, column]
            Z, hidden = self._standard(rows)
            values = np.where(hidden[:, column], np.nan, Z[:, column])
            hidden[:, column] = True
            return values - self.subspace.residuals(Z, hidden).expected[:, column]

        def set_aside(stretch: Stretch) -> None:
            rows = slice(stretch.start, stretch.stop)
            self.aside[rows, stretch.column] = True
            stale[rows] = not swaying[stretch.column]
            if swaying[stretch.column]:
                parts = row_blocks(stretch.stop - stretch.start, len(usual))
                moved = [slice(p.start + rows.start, p.stop + rows.start) for p in parts]
                self.workers.map(self._project, moved)

        candidates = wander.candidates(ladder, brief, self.workers)
        found = confirm(candidates, ladder, self.residual, wander.centre, usual, without, set_aside)
        self.workers.map(self._project, [rows for rows in self.blocks if stale[rows].any()])
        self.stretches = self.stretches + found
        return wander

    def fit_spikes(self, sample: np.ndarray, ordered: bool) -> Spikes:
        floor = self.scaling.floor
        if not ordered:
            return Spikes.fit(self.residual, sample[None], floor, floor, self.workers)
        rows = mirrored(sample + _AROUND, len(self.X))

        def roughness(columns: slice) -> list[np.ndarray]:
            values = self.scaling.only(columns).apply(self.X[rows, columns]).astype(np.float32)
            return [spread(values[2] - neighbours(without_gaps(values))[0], floor[columns])]

        (rough,) = by_columns(self.workers, roughness, (len(sample), len(floor)))
        return Spikes.fit(self.residual, rows, rough, floor, self.workers)

    def score(self, spikes: Spikes, ordered: bool) -> Cells:
        scores, worst = self.scores if ordered else self.residual, np.empty(len(self.X))

        def score_block(rows: slice) -> None:
            if ordered:
                scores[rows], foretold = spikes.in_series(continued(self.residual, rows, MARGIN))
                if spikes.carry.any():
                    self.expected[rows] += foretold * self.scaling.scale
            else:
                scores[rows] = spikes.alone(self.residual[rows])
            worst[rows] = scores[rows].max(axis=1)

        self.workers.map(score_block, self.blocks)
        if ordered:
            self._excuse_misfires(spikes.rough, worst)
        for stretch in self.stretches:
            rows = slice(stretch.start, stretch.stop)
            scores[rows, stretch.column] = self._inside(stretch, spikes)
            np.maximum(worst[rows], scores[rows, stretch.column], out=worst[rows])
        return Cells(scores, worst, self.expected, self.stretches)

    def _excuse_misfires(self, rough: np.ndarray, worst: np.ndarray) -> None:
        """Judge a smooth reading by its own neighbours where only its prediction leaps.

        The leap comes from other cells of the row, or from a curved relation between columns.
        Putting it in the reading's place would add a spike instead of removing one.
        """

        def find(rows: slice) -> tuple[np.ndarray, ...]:
            i, j = np.divmod(np.flatnonzero(self.scores[rows] > WORTH_A_LOOK), len(rough))
            around = mirrored(i + rows.start + _AROUND, len(self.X)), j
            scaling = self.scaling.only(j)
            values, expected = scaling.apply(self.X[around]), scaling.apply(self.expected[around])
            smooth = neighbours(np.where(np.isnan(values), expected, values))[0]
            own, miss = np.abs(values[2] - smooth), values[2] - expected[2]
            leap = (neighbours(expected)[0] - expected[2]) * np.sign(miss)
            misfired = np.minimum(leap, np.abs(miss)) > np.maximum(
                LEAP * rough[j], LEAP_OVER_OWN * own
            )
            found = i + rows.start, j, smooth * scaling.scale + scaling.centre, own, np.abs(miss)
            return tuple(part[misfired] for part in found)

        # Blocks look into each other, so nothing changes until all have been searched.
        for i, j, smooth, own, miss in self.workers.map(find, self.blocks):
            self.expected[i, j] = smooth
            self.scores[i, j] *= own / miss
            worst[i] = self.scores[i].max(axis=1)

    def _inside(self, stretch: Stretch, spikes: Spikes) -> np.ndarray:
        """The stretch's score for each of its cells, or more for a spike that stands out of it."""
        rows, column = slice(stretch.start, stretch.stop), stretch.column
        scaling = self.scaling.only(column)
        miss = scaling.apply(self.X[rows, column]) - scaling.apply(self.expected[rows, column])
        sides = middle_neighbours(with_margin(without_gaps(miss), slice(0, len(miss)), 2))
        lone = np.abs(miss - np.clip(miss, np.minimum(*sides), np.maximum(*sides)))
        shape = np.linspace(RAMP_START if stretch.ramp else 1, 1, len(miss))
        return np.fmax(np.maximum(stretch.score * shape, SHARED * lone / spikes.level[column]), 0)


def swaying_drifts(stretches: list[Stretch]) -> list[Stretch]:
    """Those without which the subspace is worth fitting again."""
    return [one for one in stretches if one.score > SURE and one.stop - one.start > BRIEF]
