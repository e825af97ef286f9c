"""The iteration behind `decompose`, in two forms that share one sweep.

Both alternate thresholds on the entries of X - E and on the singular values of Z = E + g C.

`follow` is expectation propagation: each side removes its own input from what it passes on, with

    g = 1 / mean slope of the entry rule,    E = (L - d Z) / (1 - d),    d = L's freedom / entries.

X - E is then a leave-one-out residual, whose scale is honest, and the error shrinks each
iteration by about sqrt(d rho / ((1 - d) (1 - rho))) at an outlier share rho. `force` is PCP's
augmented Lagrangian step, which is slower and gets through where the signal looks like noise.
"""

import math

import numpy as np

from ranksplit.kernels.rules import GARROTE, Blend, Sums, Threshold
from ranksplit.solvers import noise
from ranksplit.solvers.subspace import Subspace
from ranksplit.solvers.survey import Survey
from ranksplit.support import linalg
from ranksplit.support.arrays import adjoint
from ranksplit.sweeps import iteration
from ranksplit.sweeps.block import Engine, Factors, Partials

_MOST_GAIN = 2.0  # Up to here neither side alone can amplify an error, whatever the gaps' pattern.
_SWING = 0.3  # L swings to and fro if two steps take it less far than this share of one.
_DAMPING = 0.7  # What each swing leaves of the gain's excess over 1.
_FORCED_RELAX = 1.4
_NEAR = 0.7  # A singular value over this share of the threshold may yet cross it.


class Descent:
    """The state between sweeps: Z's spectrum, how much of it is L, and the last measurements.

    Attributes
    ----------
    rank, values, signal : L's rank, singular values and root mean square.
    top_value, next_value : Z's largest singular value, and its largest that is not in L.
    freedom : L's effective number of parameters, as a share of the entries.
    sigma : the robust deviation of X - E.
    target_noise : the deviation of the noise in Z.
    change : ||E' - E|| in the last iteration.
    drift : how far the least settled column of L moved in it, per entry.
    """

    def __init__(
        self, engine: Engine, facts: Survey, cap: int, flat_share: float, rng: np.random.Generator
    ) -> None:
        self.engine, self.facts, self.cap = engine, facts, cap
        self._flat = flat_share * facts.observed  # Inliers that are exact because they never vary.
        self.subspace = Subspace(engine, rng)
        self.entries = engine.shape[0] * engine.shape[1]
        self.eps = float(np.finfo(engine.dtype).eps)
        # A column that is seldom observed moves that much more slowly for the same error.
        self._slowness = math.sqrt(engine.shape[0]) / np.maximum(facts.observed_by_column, 1)

    def restart(self, start: Factors, sigma: float, threshold: Threshold, rank: int = 0) -> None:
        """Begin again from E = `start`, of which `rank` components count as established."""
        self.engine.run(iteration.begin, start)
        self.subspace.basis = linalg.orthonormal_rows(start.right)
        self.sigma, self.threshold, self.slope = sigma, threshold, 1 / threshold.gain
        self.target_noise = (
            0.8 * sigma * threshold.gain * math.sqrt(self.facts.observed / self.entries)
        )
        self.change = self.drift = self._usual_inliers = 0.0
        self._rank, self._level = rank, 0.0
        self._most_gain, self._earlier = _MOST_GAIN, start.right[:0]
        self.look(2)

    def look(self, steps: int) -> None:
        """Take Z's spectrum afresh, after the state has been changed from outside."""
        size = max(self.subspace.size_for(0, self.cap, fresh=True), len(self.subspace.basis))
        for _ in range(steps):
            probe = self.subspace.probe(max(size, self._rank + 2))
            self._measure(self.engine.run(iteration.look, self.threshold, probe))

    def take(self, rank: int, level: float) -> None:
        """From now on, let L be Z's first `rank` components, garrotted at `level`."""
        self._rank, self._level = rank, level
        self._describe()

    def _measure(self, measured: Partials) -> None:
        self.spectrum = self.subspace.update(measured)
        self._describe()

    def _describe(self) -> None:
        values = self.spectrum.values.tolist()  # A few numbers are quicker in a list.
        kept = [1 - (self._level / v) ** 2 for v in values[: self._rank] if v > self._level]
        shrunk = [value * share for value, share in zip(values, kept, strict=False)]
        self.rank, self.values = len(kept), np.array(shrunk)
        self.top_value, self.next_value = ([*values, 0.0][at] for at in (0, self.rank))
        self.signal = math.hypot(*shrunk) / math.sqrt(self.entries)
        self.freedom = sum(kept) * (sum(self.engine.shape) - self.rank) / self.entries

    @property
    def factors(self) -> Factors:
        return self.spectrum.factors(self.values)

    def follow(self, level: float, rule: int, width: float) -> None:
        """One iteration at an entry threshold that is meant to be `width` sigmas."""
        relax = 1 / max(1 - self.freedom, 1 / _MOST_GAIN)
        gain = 1 / max(self.slope, 1 / self._most_gain)
        blend = Blend(relax, (relax - 1) * (self.threshold.gain - 1))
        self._advance(Threshold(level, rule, gain), blend)
        self.target_noise = gain * math.sqrt(self.sums.kept / (self.entries - self._flat) / relax)
        inliers = self.facts.observed - self.sums.outliers
        if inliers >= 0.6 * self._usual_inliers:
            varying = max(inliers - self._flat, inliers / 5, 1)
            self.sigma = noise.sigma_inside(self.sums.inlier_squares / varying, width)
            self._usual_inliers = inliers
        else:  # L jumped by more than the threshold, so what is left inside it says nothing.
            self.sigma = max(3 * level, self.change / math.sqrt(self.entries))
            self._usual_inliers *= 0.97

    def force(self, decay: float) -> None:
        """One iteration at an entry threshold `decay` times the last."""
        lower = Threshold(self.threshold.level * decay, GARROTE, 1 + decay)
        self._advance(lower, Blend(_FORCED_RELAX, decay))

    def _advance(self, new: Threshold, blend: Blend) -> None:
        factors, old, self.threshold = self.factors, self.threshold, new
        quiet = len(self._earlier) == self.rank > 0 and self.next_value < _NEAR * self._level
        probe = self.subspace.probe(self.subspace.size_for(factors.rank, self.cap, quiet=quiet))
        measured = self.engine.run(iteration.advance, factors, old, new, blend, probe)
        self.sums = Sums(*measured["sums"].tolist())
        self._measure(measured)
        inliers = self.facts.observed - self.sums.outliers
        self.slope = (inliers + (1 - new.rule) * self.sums.outlier_weight) / self.entries
        self.change = math.sqrt(self.sums.change)
        moves = self._moves_from(factors.right)
        self._damp_swings(factors.right, moves)
        self.drift = float((moves * self._slowness).max())

    def _moves_from(self, right: np.ndarray) -> np.ndarray:
        """For each column, how far Z's leading components lie outside the span of `right`."""
        now = self.spectrum.right[: len(right)]
        turned = now - (now @ adjoint(right)) @ right
        return np.sqrt(self.spectrum.values[: len(now)] ** 2 @ abs(turned) ** 2)

    def _damp_swings(self, right: np.ndarray, moves: np.ndarray) -> None:
        """A gain that makes up for a hole overshoots where nothing is missing.

        While L lacks components of about the size of its own, the overshoot need not die down.
        """
        earlier, self._earlier, gain = self._earlier, right, self.threshold.gain
        if len(earlier) != len(right):
            self._most_gain = _MOST_GAIN
        elif gain > 1.3:
            two_steps, one_step = map(np.linalg.norm, (self._moves_from(earlier), moves))
            if two_steps < _SWING * one_step:
                self._most_gain = 1 + _DAMPING * (gain - 1)
