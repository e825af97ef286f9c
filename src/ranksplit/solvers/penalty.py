"""Schedules for PCP's penalty mu, and when each is done."""

import math
from typing import NamedTuple

_EXACT_TOL = 8e-7
_DISTANCE = 6.5e-4  # The estimated distance to the optimum at which L is safely within 1e-3.
_BALANCE = 15.0  # The dual residual over the primal one at which convergence is fastest.
_HASTE, _HASTY = 1.5, 15  # It is higher by this much for about this many first iterations.
_MOST_GROWTH = 2.0
_RELAX = 1.75
_SPARSE = 0.55  # With S and L using less than this share of the entries, recovery may be exact.
_EXACT = 0.4  # Under this share, it nearly always is.
_CLOSE, _BOOST = 1e-4, 4  # Under this residual, such a solve takes this much more balance.
_EARLY = 20  # A later arrival there means a slow direction, which a large mu would freeze.
_POLISH = 120  # Iterations allowed for exact recovery, once L is near the optimum.
_WINDOW = 4


class Progress(NamedTuple):
    """One iteration, relative to the size of L unless said otherwise."""

    primal: float  # ||X - L - S||
    dual: float  # mu ||S' - S|| / ||Y||
    step: float  # ||S' - S||
    filled: float  # S's non-zeros and L's parameters, over the observed entries
    rounding: float  # The least residual that the dtype can show


class Fixed:
    """The classic schedule: mu grows by rho until the primal residual is small."""

    relax, sparse, done = 1.0, True, False

    def __init__(self, rho: float, tol: float | None) -> None:
        self.first_growth, self.tol, self.grown = rho, tol, 1.0

    def update(self, now: Progress) -> float:
        """The factor by which mu grows next."""
        self.done = now.primal < (max(1e-7, 10 * now.rounding) if self.tol is None else self.tol)
        self.grown *= self.first_growth
        return self.first_growth if self.grown * now.rounding < 1 else 1.0


class Balanced:
    """mu follows the balance of the two residuals, so the iteration cannot freeze early."""

    FIRST_LEVEL = 2.0  # The first entry threshold, in typical entries.
    first_growth, relax, sparse, done = 1.5, 1.0, False, False

    def __init__(self, tol: float | None) -> None:
        self.tol, self.growth = tol, self.first_growth
        self.steps: list[float] = []
        self.near_for, self.reversals, self.rising = 0, 0, True

    def update(self, now: Progress) -> float:
        """The factor by which mu grows next."""
        self.steps.append(math.hypot(now.primal, now.step))
        self.sparse = now.filled < _SPARSE or self._rate() < 0.7
        # Over-relaxation speeds the slow, dense case and slows the linear rate of exact recovery.
        self.relax = 1.0 if now.filled < _EXACT and self._rate() < 0.8 else _RELAX
        self._check_done(now)
        self._choose_growth(now)
        return self.growth

    def _check_done(self, now: Progress) -> None:
        tol = max(_EXACT_TOL, 8 * now.rounding) if self.tol is None else self.tol
        self.done = now.primal < tol and now.step < 10 * tol
        if self.tol is None and not self.done:
            # Short of exact recovery the error falls as a power of the iteration count k, so the
            # steps still to come add up to a multiple of k times this one.
            remaining = now.step * max(len(self.steps), 10) / 3.5
            near = max(remaining, 2 * now.primal) < _DISTANCE
            self.near_for = self.near_for + near
            fast = self.sparse and self.near_for <= _POLISH
            self.done = near and not fast
            self.sparse &= not self.done

    def _choose_growth(self, now: Progress) -> None:
        balance = _BALANCE * (1 + _HASTE * math.exp(-len(self.steps) / _HASTY))
        if now.filled < _EXACT and now.primal < _CLOSE and len(self.steps) <= _EARLY:
            # What is left is outliers smaller than the threshold, which a larger mu lets out.
            balance *= _BOOST
        # The last growth has yet to show in the residuals, so it is counted in advance.
        excess = balance * now.primal / max(now.dual, 1e-300) / self.growth
        self.growth = min(_MOST_GROWTH, math.sqrt(excess)) if excess > 1 else 1.0
        # The longer the dual residual leads, the less lead it takes to lower mu.
        if excess < min(0.15 + len(self.steps) / 400, 0.7):
            self.growth = 1 / 1.5
        # Convergence needs mu to settle, so every change of direction makes later changes smaller.
        if self.growth != 1:
            self.reversals += (self.growth > 1) != self.rising
            self.rising = self.growth > 1
            self.growth **= 0.8 ** max(0, self.reversals - 4)

    def _rate(self) -> float:
        """The factor by which steps have lately shrunk each iteration."""
        if len(self.steps) <= _WINDOW or not self.steps[-1 - _WINDOW]:
            return 0.0
        return (self.steps[-1] / self.steps[-1 - _WINDOW]) ** (1 / _WINDOW)
