"""The threshold that leaves exactly k entries of X - L above it, without sorting them all."""

import functools
import math

from ranksplit.solvers.survey import scattered
from ranksplit.support.arrays import namespace
from ranksplit.sweeps.block import Engine, Factors, Partials
from ranksplit.sweeps.finish import Cut, band, count_ties
from ranksplit.sweeps.survey import sample_residual

_JUST_UNDER = 1 - 1e-6
_DRIFT = 0.15  # While the count stays this close to k, the level is corrected without a sweep.
_CLOSE = 0.03  # A miss over this share that a correction does not shrink calls for a sweep too.


class TopK:
    """A sample brackets the k-th largest size, and one sweep collects the sizes in the bracket."""

    def __init__(self, engine: Engine, observed: int, count: int) -> None:
        self.engine, self.observed, self.count = engine, observed, min(count, observed)
        entries = engine.shape[0] * engine.shape[1]
        # This size balances the cost of the sample against that of the bracket it leaves.
        self.sample = scattered(engine.shape, max(1024, round(0.4 * entries ** (2 / 3))))
        self.current: float | None = None
        self.insist, self.exact, self.was_exact = False, False, False
        self.miss = math.inf
        self.elasticity = 0.0  # -d log(level) / d log(count)

    def level(self, factors: Factors) -> float:
        """The level for the next iteration: exact on `insist`, else a running estimate."""
        self.exact = self.insist or self.count == 0
        if self.count == 0:
            return math.inf
        if self.insist:
            inside, outside, _ = self._neighbours(factors)
            # Where entries tie at the k-th, taking them all is nearer the mark than taking none.
            self.current = _JUST_UNDER * math.sqrt(inside * outside) or inside / 2
            self.insist = False
        elif self.current is None:
            share = self.count / self.observed
            low, self.current, high = self._levels(factors, (1.3 * share, share, share / 1.3))
            self.elasticity = (
                math.log(high / low) / math.log(1.3**2) if low and high < math.inf else 0
            )
        return self.current

    def saw(self, count: float) -> None:
        """Correct the level by the count that it gave."""
        miss, before = abs(count - self.count), self.miss
        self.exact |= miss == 0
        stuck = miss == before or max(before, _CLOSE * self.count) < miss < _DRIFT * self.count
        self.insist = stuck and not self.exact and not self.was_exact
        self.was_exact = self.exact
        self.miss = miss
        if not self.current or miss > _DRIFT * self.count:
            self.current = None
        elif miss:
            self.current *= (count / self.count) ** self.elasticity

    def roughly(self, factors: Factors, share: float) -> float:
        """The level that about this share of the entries exceeds."""
        return self._levels(factors, (share,))[0]

    def cut(self, factors: Factors) -> Cut:
        """The exact rule for the final S. Ties at the level go to the earliest entries."""
        if self.count == 0:
            return Cut(math.inf)
        inside, outside, larger = self._neighbours(factors)
        if inside > outside or inside == 0:
            return Cut(outside)
        ties, wanted = {}, self.count - larger
        for start, tied in self.engine.run(count_ties, factors, inside)["ties"]:
            ties[start] = min(tied, wanted)
            wanted -= ties[start]
        return Cut(inside, ties=ties)

    def _neighbours(self, factors: Factors) -> tuple[float, float, int]:
        """The k-th and (k+1)-th largest sizes, and how many are larger than the k-th."""
        k, share = self.count, self.count / self.observed
        sampled = len(self.sample[0]) * self.observed / math.prod(self.engine.shape)
        margin = 3.5 * (math.sqrt(share * (1 - share) / sampled) + 1 / sampled)
        while True:
            low, high = self._levels(factors, (share + margin, share - margin))
            low *= _JUST_UNDER  # Entries tied with the sample's own belong inside the bracket.
            then = functools.partial(_rank_band, k=k)
            found = self.engine.run(band, factors, low, high / _JUST_UNDER, then=then)
            above, total = found["above"], found["above"] + found["inside"]
            if above < k and (k < total or low == 0):
                break
            margin *= 4
        inside, outside = map(float, found["pair"])
        if above and low and high < math.inf:
            self.elasticity = math.log(high / low) / math.log(total / above)
        return inside, outside, above + found["larger"]

    def _levels(self, factors: Factors, shares: tuple[float, ...]) -> list[float]:
        """The sizes that these shares of the sample exceed."""
        then = functools.partial(_quantiles, shares=shares)
        found = self.engine.run(sample_residual, factors, *self.sample, then=then)
        return [float(level) for level in found["levels"]]


def _quantiles(total: Partials, shares: tuple[float, ...]) -> Partials:
    xp = namespace(total["sizes"][0])
    sizes = xp.concat(total["sizes"])
    sizes = xp.sort(sizes[xp.isfinite(sizes)], stable=False)
    count = sizes.shape[0]
    places = (math.floor(count * (1 - share)) for share in shares)
    return {"levels": [0.0 if at < 0 else sizes[at] if at < count else math.inf for at in places]}


def _rank_band(total: Partials, k: int) -> Partials:
    xp = namespace(total["sizes"][0])
    sizes = xp.sort(xp.concat(total["sizes"]), stable=False)
    count = sizes.shape[0]
    position = count - (k - total["above"])
    pair = [sizes[at] if 0 <= at < count else 0.0 for at in (position, position - 1)]
    larger = int(xp.count_nonzero(sizes > pair[0]))
    return {"above": total["above"], "inside": count, "pair": pair, "larger": larger}
