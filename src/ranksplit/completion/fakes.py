"""Coordinated groups of fake raters.

A group is a block of users by items, filled with one extreme rating. Honest fans make such blocks
too, so a block counts as fake only if it passes every test in `_Extremes.judge`. With one or two
items there is no block to speak of, and `_Extremes.padded_groups` goes by the members' padding.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import scipy.sparse as sp
import scipy.special

from ranksplit.completion.padding import ODD, Padding
from ranksplit.completion.scale import Scale
from ranksplit.support.threads import Workers

_FEWEST_USERS, _FEWEST_ITEMS = 6, 3  # Smaller blocks arise from sequels and households.
_EXTREME = 0.05  # A rating within this share of the scale from its end is extreme.
_PUSHED = 0.22  # Others must rate a target this share of the scale away from that end.
_QUORUM = 0.75  # A member hits this share of the targets.
_SUPPORT = 0.6  # A target is hit by this share of the members.
_UNANIMOUS = 0.97  # This share of the members' ratings of the targets is extreme.
_ABOVE_CHANCE = 15  # A group is this many times as large as chance would make it.
_FEWEST_DISGUISED, _FLAWLESS = 10, 0.9  # Without padding, this share must hit every target.
_BARS = (ODD, 2 * ODD, 4 * ODD)  # A small group stands out only among the very oddest users.
_LONE_ODDS = 7.0  # Log odds against chance that a lone target must beat: a thousand to one.
_NEARLY_UNANIMOUS = 0.85  # For a lone target, whose honest raters cannot all be told apart.
_BENEFIT = 5  # A lone target is judged as if this many more raters agreed with the group.
_MOST_ROUNDS = 6
_MOST_KINSHIP = 0.35  # Ratings of the parts of a series correlate by more than this.
_SEEDS = 100  # Pairs of items to grow blocks from, in each direction.
_PAIRS_A_RATING, _PAIRS_A_CHUNK = 10, 4_000_000  # These keep the search linear in the ratings.


@dataclass(frozen=True)
class FakeGroup:
    """Users who gave the same items the top rating ("push") or the bottom one ("nuke")."""

    users: np.ndarray
    items: np.ndarray
    direction: str


Suspicion = tuple[FakeGroup, float]  # With its log-likelihood ratio over chance; 0 if honest.


def find_fake_groups(ratings: sp.csr_array, scale: Scale, workers: Workers) -> list[FakeGroup]:
    """Every coordinated group among the rows of `ratings`."""
    if scale.levels in (1, 2) or scale.high <= scale.low or min(ratings.shape) < _FEWEST_USERS:
        return []  # With likes and dislikes alone, every rating is extreme.
    height = np.subtract(ratings.data, scale.low) / (scale.high - scale.low)
    heights = _like(ratings, height.clip(0, 1, out=height).astype(np.float32))
    del height
    by_item = heights.tocsc()
    usual = heights.sum(axis=1) / np.maximum(np.diff(ratings.indptr), 1)
    middling = np.abs(heights.data - 0.5) < 0.5 - _EXTREME
    padding = Padding(_like(ratings, middling.astype(np.float32)), np.diff(by_item.indptr))
    blocks: list[Suspicion] = []
    few_targets: list[Suspicion] = []
    for extremes in workers.map(lambda way: _Extremes(by_item, usual, way), ["push", "nuke"]):
        blocks += [extremes.judge(items, padding.obscurity) for items in extremes.blocks(workers)]
        few_targets += extremes.padded_groups(padding)

    # One group can show several times. Its most surprising block describes it best.
    groups, caught = [], np.zeros(ratings.shape[0], bool)
    for found in (blocks, few_targets):
        for group, surprise in sorted(found, key=lambda pair: -pair[1]):
            if surprise > 0 and caught[group.users].mean() < 0.5:
                groups.append(replace(group, users=group.users[~caught[group.users]]))
                caught[group.users] = True
    return groups


def _like(matrix: sp.csr_array, data: np.ndarray) -> sp.csr_array:
    return type(matrix)((data, matrix.indices, matrix.indptr), matrix.shape)


class _Extremes:
    """The ratings at one end of the scale. A rating's gap is its distance from that end, 0 to 1."""

    def __init__(self, heights: sp.csc_array, usual: np.ndarray, direction: str) -> None:
        self.direction, top = direction, direction == "push"
        self.gaps = _like(heights, 1 - heights.data if top else heights.data)
        self.usual_gap = 1 - usual if top else usual
        hit = np.flatnonzero(self.gaps.data <= _EXTREME)
        parts = (
            np.ones(len(hit), np.float32),
            heights.indices[hit],
            hit.searchsorted(heights.indptr),
        )
        self.by_item = sp.csc_array(parts, heights.shape)
        self.by_user = self.by_item.tocsr()
        self.per_user = np.diff(self.by_user.indptr).astype(float)
        self.per_item = np.diff(self.by_item.indptr).astype(float)
        self.raters = np.diff(heights.indptr)
        self.total_gap, self.mean_gap = self.gaps.sum(axis=0), self.gaps.data.mean()

    def blocks(self, workers: Workers) -> Iterator[np.ndarray]:
        """Sets of items that may be a group's targets."""
        covered = np.zeros(len(self.per_item), bool)
        fresh = (seed for seed in self._seeds(workers) if not covered[seed].all())
        for seed in islice(fresh, _SEEDS):
            items = self._grow(seed)
            covered[seed] = covered[items] = True
            if len(items) >= _FEWEST_ITEMS:
                yield items

    def _seeds(self, workers: Workers) -> list[list[int]]:
        """Pairs of items whose extreme ratings come from the same users, most surprising first."""
        sizes = np.sort(self.per_user)
        budget = _PAIRS_A_RATING * self.gaps.nnz + _PAIRS_A_CHUNK
        largest = sizes[max(0, np.searchsorted(np.cumsum(sizes**2), budget) - 1)]
        by_user = self.by_user[self.per_user <= largest]
        by_item = by_user.T.tocsr()
        per_user, per_item = np.diff(by_user.indptr) * 1.0, np.diff(by_item.indptr) * 1.0
        chance = per_user @ per_user / max(by_user.nnz, 1) ** 2
        items = np.flatnonzero(per_item >= _FEWEST_USERS)
        chunks = (by_item @ per_user)[items].cumsum() // _PAIRS_A_CHUNK

        def best(chunk: np.ndarray) -> list[tuple[float, int, int]]:
            together = by_item[chunk] @ by_user
            often = np.flatnonzero(together.data >= _FEWEST_USERS)
            first = chunk[together.indptr.searchsorted(often, "right") - 1]
            second, count = together.indices[often], together.data[often]
            product = per_item[first] * per_item[second]
            score = (
                (first != second) * count**2 / np.sqrt(product) * np.log(count / product / chance)
            )
            if not len(score):
                return []
            # One pair an item, or a single large community would take every seed.
            starts = np.flatnonzero(np.diff(first, prepend=-1))
            peak = np.maximum.reduceat(score, starts).repeat(np.diff(starts, append=len(score)))
            top = (score == peak) & (score > 0)
            return list(zip(-score[top], first[top].tolist(), second[top].tolist(), strict=True))

        pairs = workers.map(best, np.split(items, np.flatnonzero(np.diff(chunks)) + 1))
        return [[first, second] for _, first, second in sorted(chain(*pairs))]

    def _grow(self, seed: list[int]) -> np.ndarray:
        """Alternate between the users who hit some items and the items that they pushed."""
        items = np.array(seed)
        for _ in range(_MOST_ROUNDS):
            users = np.flatnonzero(self._hits(items) >= _QUORUM * len(items))
            votes = self._votes(users)
            # Honest users dilute a seed's members, so its third item sets the first quorum.
            support = len(users) if len(items) > len(seed) else np.sort(votes)[-_FEWEST_ITEMS]
            before, items = items, np.flatnonzero(votes >= max(_SUPPORT * support, _FEWEST_USERS))
            if len(items) < _FEWEST_ITEMS or np.array_equal(before, items):
                break
        return items

    def judge(self, items: np.ndarray, obscurity: np.ndarray) -> Suspicion:
        """The block as a group, and how surely it is fake."""
        hits, count, odd = self._hits(items), len(items), obscurity > ODD
        quorum, half = int(np.ceil(_QUORUM * count)), (count + 1) // 2
        users = np.flatnonzero(hits >= quorum)
        block, honest = self.gaps[:, items].tocoo(), (FakeGroup(users, items, self.direction), 0.0)
        inside = hits[block.row] >= quorum
        if len(users) < _FEWEST_USERS:
            return honest
        padded = odd[users].mean() > 0.5
        if np.mean(block.data[inside & (odd[block.row] | ~padded)] <= _EXTREME) < _UNANIMOUS:
            return honest
        if _kinship(block, ~inside & ~odd[block.row], self.usual_gap) > _MOST_KINSHIP:
            return honest

        # By chance, a user hits an item in proportion to both their numbers of hits.
        outside_hits = hits[hits < quorum].sum() / count + 1
        activity, alike = np.unique(self.per_user, return_counts=True)
        rate = -np.expm1(-activity * outside_hits / self.per_user.sum())

        def expected(least: int) -> float:
            return scipy.special.bdtrc(least - 1, count, rate) @ alike + 1e-300

        # Honest fans shade off into half-hearted ones, where a hired group ends at its last member.
        # If the quorum is every item, unanimity has proved nothing, and chance earns no allowance.
        allowance = expected(half) - expected(quorum) if quorum < count else 0.0
        fringe = ((hits >= half) & (hits < quorum) & ~odd).sum() - allowance
        # Users whose profiles look like anyone's get the benefit of any doubt.
        flawless = len(users) >= _FEWEST_DISGUISED and np.mean(hits[users] == count) >= _FLAWLESS
        if fringe > 0.5 * len(users) or not (padded or flawless):
            return honest

        def surprise(least: int) -> float:
            size = (hits >= least).sum()
            if size < max(_FEWEST_USERS, len(users) / 2, _ABOVE_CHANCE * expected(least)):
                return 0.0
            return size * (np.log(size / expected(least)) - 1)

        least = max(range(quorum, count + 1), key=surprise)
        chance_of_any = (count + 1) * np.log(len(self.per_item))  # Among all sets of items.
        members = hits >= least
        if padded:  # Members who were given only some of the targets.
            never_dissent = hits == np.bincount(block.row, minlength=len(hits))
            members |= odd & never_dissent & (hits >= half)
        if np.median(obscurity[users]) >= 2 * ODD:  # Honest users who happen to agree.
            members &= obscurity > ODD / 2
        group = FakeGroup(np.flatnonzero(members), items, self.direction)
        return group, max(0.0, surprise(least) - chance_of_any)

    def padded_groups(self, padding: Padding) -> Iterator[Suspicion]:
        """Groups with too few targets to make a block.

        They start from the other end: the users with obscure profiles, and an item that far more
        of them hit than chance allows.
        """
        for bar in _BARS:
            odd = padding.obscurity > bar
            votes = self.by_item.T @ odd.astype(np.float32)
            # By chance they hit items as often as others do, or at random.
            others = (self.per_item - votes) / max(self.per_user[~odd].sum(), 1)
            expected = self.per_user[odd].sum() * np.maximum(others, 1 / len(votes)) + 1e-9
            surprises = votes * (np.log(np.maximum(votes, 1) / expected) - 1)
            surprises -= _LONE_ODDS + np.log(len(votes))
            seeds = np.flatnonzero((votes >= _FEWEST_DISGUISED) & (surprises > 0))
            for seed in seeds[np.argsort(-surprises[seeds])[:_SEEDS]]:
                if group := self._padded_group(seed, odd, padding):
                    yield group, surprises[seed]

    def _padded_group(self, seed: int, odd: np.ndarray, padding: Padding) -> FakeGroup | None:
        """The group behind an item that many `odd` users hit, unless they may be honest."""
        rated = slice(*self.gaps.indptr[seed : seed + 2])
        raters, hit = self.gaps.indices[rated], self.gaps.data[rated] <= _EXTREME
        typical = np.median(padding.obscurity[raters[hit & odd[raters]]])
        alike = padding.obscurity[raters] > max(typical / 2, ODD)
        if hit[alike].mean() < _NEARLY_UNANIMOUS or not padding.is_scattered(raters[hit & alike]):
            return None
        users = padding.padded_among(raters[hit], self.per_user)
        items = np.flatnonzero(self._votes(users) >= max(_SUPPORT * len(users), 1))
        # An item that hardly anyone else has rated may simply deserve it.
        disputed = self.total_gap[seed] >= _PUSHED * (len(raters) - len(users) + _BENEFIT)
        if seed not in items or not disputed:
            return None
        on_target = np.flatnonzero(self._hits(items) >= _QUORUM * len(items))
        users = padding.padded_among(on_target, self.per_user)
        return FakeGroup(users, items, self.direction) if len(users) >= _FEWEST_DISGUISED else None

    def _votes(self, users: np.ndarray) -> np.ndarray:
        """How many of the users hit each item; 0 if the others rate it near the extreme too."""
        votes = np.bincount(self.by_user[users].indices, minlength=len(self.per_item))
        votes[self.total_gap + 2 * self.mean_gap < _PUSHED * (self.raters - votes + 2)] = 0
        return votes

    def _hits(self, items: np.ndarray) -> np.ndarray:
        return np.bincount(self.by_item[:, items].indices, minlength=len(self.per_user))


def _kinship(block: sp.coo_array, chosen: np.ndarray, usual: np.ndarray) -> float:
    """A lower bound on how the `chosen` ratings of the block's items correlate within a user."""
    row, col = block.row[chosen], block.col[chosen]
    rest = block.data[chosen] - usual[row]
    rest -= (np.bincount(col, rest) / np.maximum(np.bincount(col), 1))[col]
    rated, sums, squares = (np.bincount(row, weights) for weights in (None, rest, rest**2))
    correlation = (sums @ sums - squares.sum()) / ((rated - 1) @ squares + 1e-12)
    return float(correlation - 2 / np.sqrt(rated @ (rated - 1) / 2 + 1))
