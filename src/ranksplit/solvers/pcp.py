"""Principal Component Pursuit: minimise ||L||_* + lam ||S||_1 subject to L + S = X.

Candes, Li, Ma and Wright (2011) pose it; Lin, Chen and Ma (2010) solve it by inexact ALM:

    L <- shrink the singular values of Z = X - S + Y/mu by 1/mu
    S <- shrink the entries of X - L + Y/mu by lam/mu
    Y <- Y + mu (X - L - S)

One array holds S and Y: with E = L - Y/mu and C = clip(X - E, lam/mu), S = X - E - C and Y = mu C.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ranksplit.kernels.rules import SOFT, Blend, SoftSums, Threshold
from ranksplit.results.history import Step
from ranksplit.solvers.certificate import duality_gap
from ranksplit.solvers.outcome import Outcome, conclude
from ranksplit.solvers.penalty import Balanced, Fixed, Progress
from ranksplit.solvers.subspace import Subspace, leading_values
from ranksplit.solvers.survey import survey
from ranksplit.support import linalg
from ranksplit.support.arrays import adjoint
from ranksplit.sweeps import iteration
from ranksplit.sweeps.block import Engine, Factors, Partials
from ranksplit.sweeps.finish import Cut
from ranksplit.sweeps.iteration import Filter, Probe

_KEPT_SPARES = 16
_NEAR = 0.8  # A singular value over this share of the threshold may yet cross it.
_GRAM_PREFERENCE = 1.3  # The Gram route is exact, which is worth this much more work.


@dataclass(frozen=True)
class Settings:
    lam: float | None
    mu: float | None
    rho: float | None
    tol: float | None
    max_rank: int


class PrincipalComponentPursuit:
    def __init__(self, engine: Engine, settings: Settings, rng: np.random.Generator) -> None:
        self.engine, self.settings, self.rng = engine, settings, rng
        self.facts = survey(engine)
        self.lam = settings.lam or 1 / math.sqrt(engine.shape[0])
        self.eps = float(np.finfo(engine.dtype).eps)
        self.subspace = Subspace(engine, rng)
        rho, tol = settings.rho, settings.tol
        self.schedule = Balanced(tol) if rho is None else Fixed(rho, tol)
        self.values = np.empty(0)  # The singular values of L.
        self.quiet = False

    def steps(self) -> Iterator[tuple[Step, bool]]:
        mu = self._first_penalty()
        mu_next = mu * self.schedule.first_growth
        self.threshold = Threshold(self.lam / mu, SOFT, 1 + mu / mu_next)
        self.engine.run(iteration.begin, None)
        probe = self._probe(mu_next)
        measured = self.engine.run(iteration.look, self.threshold, probe)
        self._shrink(measured, probe, mu_next)
        growth = self.schedule.first_growth
        while True:
            blend = Blend(self.schedule.relax, carry=mu / mu_next)
            mu, mu_next = mu_next, mu_next * growth
            old, self.threshold = self.threshold, Threshold(self.lam / mu, SOFT, 1 + mu / mu_next)
            probe = self._probe(mu_next)
            measured = self.engine.run(
                iteration.advance, self.low_rank, old, self.threshold, blend, probe
            )
            sums, before = SoftSums(*measured["sums"].tolist()), self.values
            self._shrink(measured, probe, mu_next)
            progress = self._progress(sums, before)
            growth = self.schedule.update(progress)
            if self.settings.rho is None and self._cramped(probe):
                growth = min(growth, 1.0)  # The residual is large for want of vectors, not of mu.
            objective = (float(before.sum()) + self.lam * sums.sparse_mass) / self.facts.unit
            share = sums.outliers / self.facts.observed
            self.mu, self.miss = mu, math.sqrt(sums.infeasibility)
            yield Step(progress.primal, len(before), share, objective), self.schedule.done

    def finish(self) -> Outcome:
        factors = self.low_rank
        if isinstance(factors, Filter):
            self.engine.run(iteration.freeze, self.unfolded)
            factors = Factors(np.eye(len(self.values), dtype=self.right.dtype), self.right)
        cut = Cut(0.0)  # Short of exact recovery S is dense anyway, and this makes L + S exactly X.
        if self.schedule.sparse:
            # Singular values and outliers of the size of the residual are not yet known to exist.
            blur = self.miss if self.schedule.done else 0.0
            self.values = self.values[self.values > 3 * blur]
            factors = Factors(factors.mix[:, : len(self.values)], factors.right[: len(self.values)])
            cut = Cut(self.threshold.level + 3 * blur, by_state=True)
        gap = duality_gap(self.engine, factors, self.values, self.threshold, self.lam, self.rng)
        details = {"lam": self.lam, "mu": self.mu * self.facts.unit, "duality_gap": gap}
        details["rank_capped"] = len(self.values) == self.settings.max_rank < self.engine.shape[1]
        return conclude(self.engine, self.facts, factors, cut, 0.0, details)

    def _cramped(self, probe: Probe) -> bool:
        """Whether every vector of the last subspace step passed the threshold."""
        most = min(self.settings.max_rank, self.engine.shape[1])
        return probe.basis is not None and probe.basis.shape[1] - 1 <= len(self.values) < most

    def _first_penalty(self) -> float:
        if self.settings.mu is not None:
            return self.settings.mu / self.facts.unit
        if self.settings.rho is not None:
            norm = leading_values(self.engine, 1, self.rng)
            return 1.25 / (norm[0] if norm.any() else 1.0)
        # Entries are first clipped near their typical size, so no outlier can set the scale.
        return self.lam / (Balanced.FIRST_LEVEL * self.facts.magnitude)

    def _probe(self, mu: float) -> Probe:
        """Z's Gram matrix where that is cheaper than a subspace step, and accurate enough."""
        (m, n), rank = self.engine.shape, len(self.values)
        size = self.subspace.size_for(rank, self.settings.max_rank, quiet=self.quiet)
        top = self.values[0] if rank else self.facts.magnitude * math.sqrt(m * n)
        resolution = 1 / (mu * top) ** 2  # The threshold against the top, both squared.
        gram_cost = m * n * (n + min(4 * rank, 2 * n)) + 40 * n**3
        step_cost = m * n * (4 * size + 2 * rank) + 60 * size**3 + 8 * (m + n) * size**2
        if gram_cost > _GRAM_PREFERENCE * step_cost or resolution < 1e-11:
            return self.subspace.probe(size)
        return Probe(exact_gram=resolution < 30 * self.eps)

    def _shrink(self, measured: Partials, probe: Probe, mu: float) -> None:
        """The L step: shrink Z's singular values by 1/mu."""
        if probe.basis is None:
            values, self.subspace.basis = linalg.gram_spectrum(measured["gram"])
        else:
            spectrum = self.subspace.update(measured)
            values = spectrum.values
        near = int(np.count_nonzero(values > _NEAR / mu))
        values = values[values > 1 / mu][: self.settings.max_rank]
        self.quiet = near == len(values) == len(self.values) > 0
        self.values = values - 1 / mu
        self.low_rank: Factors | Filter
        if probe.basis is not None:
            self.low_rank = spectrum.factors(self.values)
            return
        self.right = self.subspace.basis[: len(values)]
        self.subspace.basis = self.subspace.basis[: len(values) + _KEPT_SPARES]
        mix = adjoint(self.right) * (self.values / values)
        self.low_rank = self.unfolded = Filter(mix, self.right, self.threshold)
        if 2 * len(values) > len(mix):  # One square product is then cheaper than two thin ones.
            self.low_rank = Filter(mix @ self.right, None, self.threshold)

    def _progress(self, sums: SoftSums, values: np.ndarray) -> Progress:
        (m, n), rank = self.engine.shape, len(values)
        size = math.sqrt(m * n)
        # Measured against L, not X, which outliers may dominate; but not against an L that is
        # vanishing, nor against one that is mostly a huge offset.
        whole = max(float(np.linalg.norm(values)), 0.1 * self.facts.magnitude * size)
        scale = whole * min(1, 10 * self.facts.spread / self.facts.magnitude)
        return Progress(
            primal=math.sqrt(sums.infeasibility) / scale,
            dual=math.sqrt(sums.sparse_change / sums.kept) if sums.kept else 0.0,
            step=math.sqrt(sums.sparse_change) / scale,
            filled=(sums.outliers + rank * (m + n - rank)) / self.facts.observed,
            rounding=self.eps * whole / scale,
        )
