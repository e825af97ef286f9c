"""Planted star ratings with a known truth, and fake raters to attack them with."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy.sparse as sp

from ranksplit.support.errors import InputError

Profile = Literal["random", "average", "bandwagon"]

_LOWEST, _HIGHEST = 1, 5
_MEAN, _USER_SPREAD, _ITEM_SPREAD = 3.3, 0.4, 0.45  # In stars; typical of film ratings.
_BLOCK_CELLS = 2**22  # Users are drawn in blocks, so that no users x items array is made.
_BANDWAGON_ITEMS = 10


@dataclass(frozen=True)
class PlantedRatings:
    """Ratings to fit (`train`) and to score on (`test`), users by items.

    `fake_users` are the rows that an attack added, and `targets` the items that it aimed at.
    """

    train: sp.coo_array
    test: sp.coo_array
    fake_users: np.ndarray
    targets: np.ndarray

    def attacked(
        self,
        share: float = 0.03,
        *,
        n_targets: int = 5,
        profile: Profile = "average",
        nuke: bool = False,
        random_state: int | None = 0,
    ) -> PlantedRatings:
        """A copy with `share` more users, who all give the targets five stars (one with `nuke`).

        Each hides among filler ratings of random items, drawn around the overall mean ("random")
        or the item's mean ("average"). "bandwagon" adds five stars for the most rated items.
        """
        if profile not in ("random", "average", "bandwagon"):
            raise InputError(f"profile must be random, average or bandwagon, not {profile!r}.")
        rng = np.random.default_rng(random_state)
        train, (n_users, n_items) = self.train, self.train.shape
        counts = np.bincount(train.col, minlength=n_items)
        means = (np.bincount(train.col, train.data, n_items) + _MEAN) / (counts + 1)
        known = np.flatnonzero(counts >= np.median(counts))
        worth_it = known[(means[known] > np.median(means[known])) == nuke]
        targets = np.sort(rng.choice(worth_it, n_targets, replace=False))
        popular = np.argsort(-counts)[: _BANDWAGON_ITEMS if profile == "bandwagon" else 0]
        centre = means if profile == "average" else np.full(n_items, train.data.mean())
        fakes = np.arange(n_users, n_users + round(share * n_users))
        parts = [(train.row, train.col, train.data)]
        for user in fakes:
            fillers = rng.choice(n_items, train.nnz // n_users, replace=False)
            items = np.unique(np.r_[fillers, popular, targets])
            stars = _stars(centre[items] + rng.standard_normal(len(items)))
            stars[np.isin(items, popular)] = _HIGHEST
            stars[np.isin(items, targets)] = _LOWEST if nuke else _HIGHEST
            parts.append((np.full(len(items), user), items, stars))
        rows, cols, stars = map(np.concatenate, zip(*parts, strict=True))
        train = sp.coo_array((stars, (rows, cols)), shape=(n_users + len(fakes), n_items))
        return replace(self, train=train, fake_users=fakes, targets=targets)


def planted_ratings(
    n_users: int = 943,
    n_items: int = 1682,
    *,
    density: float = 0.063,
    rank: int = 20,
    taste: float = 0.55,
    noise: float = 0.8,
    selection: float = 1.0,
    communities: int = 0,
    test_share: float = 0.2,
    random_state: int | None = 0,
) -> PlantedRatings:
    """Whole stars from 1 to 5, with user and item biases and long-tailed activity and popularity.

    Parameters
    ----------
    n_users, n_items, density
        The shape, and about what share of it is rated.
    rank, taste
        The number of taste factors, whose strengths decay, and their joint deviation in stars.
    noise
        The deviation of the noise that is added before rounding.
    selection
        How strongly people choose items that they will like; 0 for not at all.
    communities
        Honest groups, of 4% of the users each, who seek out and love 15 items of their own.
    test_share
        The share of the ratings that goes into `test`.
    random_state
        The seed.

    Examples
    --------
    >>> data = planted_ratings(200, 300)
    >>> data.train.shape, data.attacked(0.05).train.shape
    ((200, 300), (210, 300))
    """
    rng = np.random.default_rng(random_state)
    strengths = np.arange(1, rank + 1) ** -0.6
    users = rng.standard_normal((n_users, rank)) * strengths * taste / np.linalg.norm(strengths)
    items = rng.standard_normal((n_items, rank))
    fame = -1.2 * np.log(rng.permutation(n_items) + 0.03 * n_items)
    quality = 0.4 * (fame - fame.mean()) / fame.std() + 0.9 * rng.standard_normal(n_items)
    user_bias = _MEAN + _USER_SPREAD * rng.standard_normal(n_users)
    activity = rng.lognormal(0.0, 0.9, n_users) + 0.2
    activity *= density * n_items / activity.mean()
    fans = rng.integers(25, size=n_users)[:, None] == np.arange(communities)
    niches = np.zeros((communities, n_items))
    for niche in niches:
        niche[rng.choice(n_items, min(15, n_items), replace=False)] = 1

    parts = []
    for block in np.array_split(np.arange(n_users), -(-n_users * n_items // _BLOCK_CELLS)):
        liking, love = users[block] @ items.T, fans[block] @ niches
        appeal = np.exp(fame + selection * liking + 4 * love)
        rate = appeal * (activity[block] / appeal.sum(axis=1))[:, None]
        row, col = np.nonzero(rng.random(rate.shape) < rate)
        clean = user_bias[block[row]] + _ITEM_SPREAD * quality[col] + liking[row, col]
        stars = _stars(clean + 1.5 * love[row, col] + noise * rng.standard_normal(len(row)))
        parts.append((block[row], col, stars))
    rows, cols, stars = map(np.concatenate, zip(*parts, strict=True))
    held = rng.random(len(stars)) < test_share
    train, test = (
        sp.coo_array((stars[part], (rows[part], cols[part])), shape=(n_users, n_items))
        for part in (~held, held)
    )
    return PlantedRatings(train, test, np.empty(0, int), np.empty(0, int))


def _stars(values: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(values), _LOWEST, _HIGHEST)
