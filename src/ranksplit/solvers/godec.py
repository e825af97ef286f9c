"""GoDec (Zhou and Tao, 2011): minimise ||X - L - S||^2 with rank(L) <= r and card(S) <= k.

    L <- (A Q) Q' for A = X - S, where Q is an orthonormal basis of (A'A)^(q+1) G
    S <- the k largest entries of X - L, or in the soft variant X - L shrunk by lam

G is Gaussian at first and the last Q after that. With a fresh G each time and q = 0, the
projection never gets accurate enough for recovery.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ranksplit.results.history import Step
from ranksplit.solvers.outcome import Outcome, conclude
from ranksplit.solvers.selection import TopK
from ranksplit.solvers.subspace import Subspace
from ranksplit.solvers.survey import constant_lines, describe_lines, given_factors, survey
from ranksplit.support import linalg
from ranksplit.sweeps import iteration
from ranksplit.sweeps.block import Engine, Factors
from ranksplit.sweeps.finish import Cut

_FIRST_POWER = 1  # Extra steps for the random start.


@dataclass(frozen=True)
class Settings:
    """Exactly one of `sparsity` and `lam` is set. `start` holds the two factors of a first L."""

    rank: int
    sparsity: int | float | None
    lam: float | None
    power: int
    tol: float
    start: tuple[np.ndarray, np.ndarray] | None
    variables: int


class GoDec:
    def __init__(self, engine: Engine, settings: Settings, rng: np.random.Generator) -> None:
        self.engine, self.settings = engine, settings
        self.facts = survey(engine)
        self.subspace = Subspace(engine, rng)
        self.soft = settings.lam is not None
        self.lam = (settings.lam or 0.0) * self.facts.unit
        count = settings.sparsity or 0
        self.count = round(count * self.facts.observed) if isinstance(count, float) else count
        self.largest = TopK(engine, self.facts.observed, self.count)

    def steps(self) -> Iterator[tuple[Step, bool]]:
        settings, unit = self.settings, self.facts.unit
        self.factors = self._start()
        size = math.sqrt(self.facts.observed)
        eps = float(np.finfo(self.engine.dtype).eps)
        exact = size * max(
            min(settings.tol, 1e-9) * self.facts.spread, 20 * eps * self.facts.magnitude
        )
        if settings.start is None:
            # Clipping far-out entries keeps a huge outlier from taking one of the r directions.
            self._alternate(self._clipping_level(), True, _FIRST_POWER)
        else:  # A rough first threshold could undo a good start.
            self.largest.insist = True
        last = math.inf
        while True:
            level = self.lam if self.soft else self.largest.level(self.factors)
            count, squares, mass = self._alternate(level, self.soft, settings.power)
            self.largest.saw(count)
            # Charging each entry of S the threshold's square makes up for a count that is off k.
            surplus = (count - self.count) * level**2 if count != self.count else 0.0
            objective = squares + (2 * self.lam * mass if self.soft else surplus)
            self.noise = math.sqrt(squares) / size
            gain, last = 1 - objective / last if last else 0.0, objective
            still = settings.tol > 0 and abs(gain) < settings.tol
            # A standstill counts only at the exact threshold.
            self.largest.insist |= still
            done = still and (self.soft or self.largest.exact)
            done |= settings.tol > 0 and math.sqrt(squares) <= exact
            residual = math.sqrt(squares) / (float(np.linalg.norm(self.values)) or 1.0)
            share = count / self.facts.observed
            yield Step(residual, self.factors.rank, share, float(objective) / unit / unit), done

    def finish(self) -> Outcome:
        cut = Cut(self.lam, shrink=self.lam) if self.soft else self.largest.cut(self.factors)
        details = {"lam": self.settings.lam} if self.soft else {"sparsity": self.count}
        details["power"] = self.settings.power
        return conclude(self.engine, self.facts, self.factors, cut, self.noise, details)

    def _start(self) -> Factors:
        (m, n), axis = self.engine.shape, self.settings.variables
        if self.settings.start is not None:
            left, right = self.settings.start
            self.subspace.basis = linalg.orthonormal_rows(right)
            return given_factors(self.engine, left * self.facts.unit, right)
        if self.facts.observed == m * n:
            return constant_lines(self.engine, np.zeros(n), 1)
        centre = describe_lines(self.engine, self.facts, axis, residual=False)["centre"]
        return constant_lines(self.engine, centre, axis)

    def _clipping_level(self) -> float:
        share = 0.02 if self.soft else self.count / self.facts.observed
        return 3 * self.largest.roughly(self.factors, share + 1 / self.facts.observed) or math.inf

    def _alternate(self, level: float, soft: bool, power: int) -> np.ndarray:
        """Threshold X - L and take the new L. Returns S's count, |X - L - S|^2 and |S|."""
        rank = self.settings.rank
        for remaining in range(power, -1, -1):
            probe = self.subspace.probe(rank)._replace(keep=remaining == 0)
            measured = self.engine.run(iteration.alternate, self.factors, level, soft, probe)
            spectrum = self.subspace.update(measured)
        self.values = spectrum.values
        self.factors = spectrum.factors(self.values)
        return measured["sums"]
