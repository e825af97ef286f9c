"""draft"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ranksplit.kernels.rules import GARROTE, SHARP, Blend, Sums, Threshold
from ranksplit.results.history import Step
from ranksplit.solvers.outcome import Outcome, conclude
from ranksplit.solvers.subspace import Subspace
from ranksplit.solvers.survey import MAD_TO_SIGMA, constant_lines, describe_lines, survey
from ranksplit.sweeps import iteration
from ranksplit.sweeps.block import Engine
from ranksplit.sweeps.finish import Cut

P = dict(c=2.0, cf=3.0, m=1.05, guard=0.5, gmax=2.0, amax=2.0, dk=0.0, admit=0.4, rule=GARROTE, settle=0.03, log=0, damp=1.0, c0=2.0, push=0, tie=0)


@dataclass(frozen=True)
class Settings:
    rank: int | None
    max_rank: int
    tol: float | None
    variables: int
    precision: float


def truncated(c):
    inside = math.erf(c / 2**0.5)
    return 1 - 2 * c * math.exp(-c * c / 2) / (2 * math.pi) ** 0.5 / inside


class Decomposer:
    def __init__(self, engine: Engine, settings: Settings, rng: np.random.Generator) -> None:
        self.engine, self.settings, self.rng = engine, settings, rng
        self.facts = survey(engine)
        self.subspace = Subspace(engine, rng)

    def steps(self) -> Iterator[tuple[Step, bool]]:
        e, facts, sub = self.engine, self.facts, self.subspace
        m, n = e.shape
        N = m * n
        lines = describe_lines(e, facts, self.settings.variables, residual=False)
        start = constant_lines(e, lines["centre"], self.settings.variables)
        e.run(iteration.begin, start)
        sigma = MAD_TO_SIGMA * float(np.median(lines["deviation"])) or facts.spread
        floor = max(1e-8 * sigma, 4 * np.finfo(e.dtype).eps * facts.magnitude)
        if start.right.any():
            sub.basis = start.right / np.linalg.norm(start.right)
        cap = min(self.settings.max_rank, max(1, int((m + n - math.sqrt((m + n) ** 2 - 3.2 * facts.observed)) / 2)))
        c = P["c0"]
        new = Threshold(c * sigma, P["rule"], min(P["gmax"], N / facts.observed * 1.2))
        size = sub.size_for(0, cap)
        sub.update(e.run(iteration.look, new, sub.probe(size)))
        spectrum = sub.update(e.run(iteration.look, new, sub.probe(size)))
        noise, rank, tau, change, final, d = sigma * new.gain * 0.7, 0, math.inf, 0.0, False, 0.0
        calm = 0
        while True:
            s = spectrum.values
            edge = P["m"] * max(noise, floor) * (math.sqrt(m - rank) + math.sqrt(n - rank))
            if not final:
                tau = max(edge, min(tau, P["guard"] * change / math.sqrt(max(rank, 1))))
                admit = max(tau, P["admit"] * s[rank]) if rank < len(s) else tau
                before = rank
                rank = min(cap, max(min(rank, int((s > tau).sum())), int((s > admit).sum())))
                w = 1 - (tau / s[:rank]) ** 2
            else:
                rank = min(rank, len(s))
                w = np.ones(rank)
            self.factors = spectrum.factors(s[:rank] * w)
            d = float((w + P["dk"] * (1 - w)).sum()) * (m + n - rank) / N * P["damp"]
            if change or sigma <= floor or calm:
                yield Step(sigma / facts.spread, rank, sums.outliers / facts.observed, 0.0), final and calm >= 2
            relax = min(P["amax"], 1 / max(1 - d, 0.01))
            old = new
            c = P["cf"] if final else P["c"]
            new = Threshold(max(c * max(sigma, floor), old.level * P["push"]), SHARP if final else P["rule"], old.gain if "slope" not in locals() else min(P["gmax"], 1 / max(slope, 0.01)))
            blend = Blend(relax, (relax - 1) * (old.gain - 1))
            measured = e.run(iteration.advance, self.factors, old, new, blend, sub.probe(sub.size_for(rank, cap)))
            spectrum = sub.update(measured)
            sums = Sums(*measured["sums"])
            inl = facts.observed - sums.outliers
            slope = (inl + (1 - new.rule) * sums.outlier_weight) / N
            sigma = math.sqrt(sums.inlier_squares / max(inl, 1) / truncated(c))
            noise = max(new.gain * math.sqrt(sums.kept / N / relax), P["tie"] * new.level)
            change = math.sqrt(sums.change) or 1e-300
            self.sigma, self.level = sigma, 5 * max(sigma, floor)
            moved = change / math.sqrt(N * max(d, 1 / n)) / max(sigma, floor)
            if P["log"]:
                print("r", rank, "sig %.2e g %.2f a %.2f moved %.3f out %.2f tau/edge %.2f next/edge %.2f" % (sigma, new.gain, relax, moved, sums.outliers / N, tau / edge, s[rank] / edge if rank < len(s) else -1), final)
            calm = calm + 1 if (moved < P["settle"] and (final or before == rank)) or sigma < floor else 0
            if calm >= 2 and not final:
                final, calm = True, 0

    def finish(self) -> Outcome:
        return conclude(self.engine, self.facts, self.factors, Cut(self.level, by_state=True), self.sigma, {})
