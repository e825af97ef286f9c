"""The threshold that leaves exactly k entries of X - L above it, without sorting them all."""

import functools
import math

from ranksplit.solvers.survey import scattered
from ranksplit.support.arrays import namespace
from ranksplit.sweeps.block import Engine, Factors, Partials
from ranksplit.sweeps.finish import Cut, band, count_ties
from ranksplit.sweeps.survey import sample_residual

_DRIFT = 0.03  # While the count stays this close to k, the level is corrected without a sweep.


class TopK:
    """A sample brackets the k-th largest size, and one sweep collects the sizes in the bracket."""

    def __init__(self, engine: Engine, observed: int, count: int) -> None:
        self.engine, self.observed, self.count = engine, observed, min(count, observed)
        entries = engine.shape[0] * engine.shape[1]
        # This size balances the cost of the sample against that of the bracket it leaves.
        self.sample = scattered(engine.shape, max(4096, round(0.4 * entries ** (2 / 3))))
        self.current: float | None = None
        self.elasticity = 0.0  # -d log(level) / d log(count)

    def level(self, factors: Factors) -> float:
        """The level for the next iteration."""
        if self.count == 0:
            return math.inf
        if self.current is None:
            inside, outside = self._neighbours(factors)[:2]
            self.current = math.sqrt(inside * outside) if outside else inside / 2
        return self.current

    def saw(self, count: float) -> None:
        """Correct the level by the count that it gave."""
        if not self.current or abs(count - self.count) > _DRIFT * self.count:
            self.current = None
        else:
            self.current *= (count / self.count) ** self.elasticity

    def roughly(self, factors: Factors, share: float) -> float:
        """The level that about this share of the entries exceeds."""
        return self._quantiles(factors, share, 0)[0]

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
        k, width = self.count, 3.5
        while True:
            low, high = self._quantiles(factors, k / self.observed, width)
            low *= 1 - 1e-6  # Entries tied with the sample's own belong inside the bracket.
            then = functools.partial(_rank_band, k=k)
            found = self.engine.run(band, factors, low, high * (1 + 1e-6), then=then)
            above, total = found["above"], found["above"] + found["inside"]
            if above < k and (k < total or low == 0):
                break
            width *= 4
        inside, outside = map(float, found["pair"])
        measurable = above > 0 and low > 0
        self.elasticity = math.log(high / low) / math.log(total / above) if measurable else 0.0
        return inside, outside, above + found["larger"]

    def _quantiles(self, factors: Factors, share: float, width: float) -> tuple[float, float]:
        then = functools.partial(_bracket, share=share, width=width)
        low, high = self.engine.run(sample_residual, factors, *self.sample, then=then)["ends"]
        return float(low), float(high)


def _bracket(total: Partials, share: float, width: float) -> Partials:
    """Sample quantiles `width` standard errors either side of the top `share`."""
    xp = namespace(total["sizes"][0])
    sizes = xp.concat(total["sizes"])
    sizes = xp.sort(sizes[xp.isfinite(sizes)], stable=False)
    count = sizes.shape[0]
    margin = width * (math.sqrt(count * share * (1 - share)) + 1)
    middle = (count - 1) * (1 - share)
    low, high = math.floor(middle - margin), math.ceil(middle + margin)
    return {"ends": [sizes[low] if low >= 0 else 0.0, sizes[high] if high < count else math.inf]}


def _rank_band(total: Partials, k: int) -> Partials:
    xp = namespace(total["sizes"][0])
    sizes = xp.sort(xp.concat(total["sizes"]), stable=False)
    count = sizes.shape[0]
    position = count - (k - total["above"])
    pair = [sizes[at] if 0 <= at < count else 0.0 for at in (position, position - 1)]
    larger = int(xp.count_nonzero(sizes > pair[0]))
    return {"above": total["above"], "inside": count, "pair": pair, "larger": larger}
