"""The leading singular triplets of a target Z that changes a little from sweep to sweep."""

from dataclasses import dataclass

import numpy as np

from ranksplit.support import linalg
from ranksplit.support.arrays import adjoint
from ranksplit.sweeps.block import Engine, Factors, Partials
from ranksplit.sweeps.iteration import Probe, look_plainly

_SPARE = 10  # Vectors tracked beyond the rank, to see what lies just under the threshold.
_FEW_SPARE = 3  # Enough to notice a newcomer, while none is near.
_MOST_STEPS = 8


@dataclass(frozen=True)
class Spectrum:
    """Z is close to (P @ mix) diag(values) @ right, and P @ mix has orthonormal columns."""

    values: np.ndarray
    mix: np.ndarray
    right: np.ndarray

    def factors(self, values: np.ndarray) -> Factors:
        """The matrix with these leading singular values in place of Z's."""
        return Factors(self.mix[:, : len(values)] * values, self.right[: len(values)])


class Subspace:
    """Subspace iteration, warm-started: one step a sweep, with a basis that follows the rank."""

    def __init__(self, engine: Engine, rng: np.random.Generator) -> None:
        self._rng, self._width = rng, engine.shape[1]
        self._eps = float(np.finfo(engine.dtype).eps)
        self.basis = np.zeros((0, self._width), np.result_type(engine.dtype, float))

    def probe(self, size: int) -> Probe:
        """Ask for a step from the best `size` vectors known."""
        self.basis = linalg.with_random_rows(self.basis, min(size, self._width), self._rng)
        return Probe(np.ascontiguousarray(adjoint(self.basis)))

    def size_for(self, rank: int, most: int, *, fresh: bool = False, quiet: bool = False) -> int:
        """How many vectors the next step needs, now that `rank` of them passed the threshold.

        `quiet` says that the rank is steady, and that no other vector comes near the threshold.
        """
        spare = min(max(_SPARE, rank // 8), max(min(4, self._width // 6), self._width // 16, 2))
        known = len(self.basis)
        if quiet and rank < known:
            return min(known, rank + _FEW_SPARE)
        if fresh or known == 0:
            size = min(
                self._width // (4 if self._width < 24 else 7), max(20, min(64, self._width // 16))
            )
        elif rank >= known - 1:
            size = 2 * known
        else:
            # Fresh vectors understate their singular values, so the basis narrows gradually.
            size = int(0.8 * known)
        size = min(max(size, rank + spare), most + spare, self._width)
        # Products are fastest in whole vector registers, so a few spares are worth giving up.
        whole = size - size % 8
        return whole if whole >= rank + 5 and size < self._width else size

    def update(self, measured: Partials) -> Spectrum:
        """The SVD of Z projected on the span of P = Z Q, from P'P and P'Z."""
        mix = linalg.orthonormal_mix(measured["gram"], self._eps)
        turn, values, self.basis = linalg.wide_svd(adjoint(mix) @ measured["image"])
        return Spectrum(values, mix @ turn, self.basis)


def leading_values(engine: Engine, count: int, rng: np.random.Generator) -> np.ndarray:
    """The largest singular values of X itself, to about three digits. Overwrites P."""
    subspace, values = Subspace(engine, rng), np.zeros(count)
    for _ in range(_MOST_STEPS):
        found = subspace.update(engine.run(look_plainly, subspace.probe(count + _SPARE))).values
        before, values = values, np.pad(found, (0, count))[:count]
        if np.all(values - before <= 1e-3 * values + 1e-12 * values[0]):
            break
    return values
