"""The ratings that fake raters pad their profiles with, which give them away.

People favour popular items, or those of their own niche. Padding is drawn at random.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ranksplit.completion.scale import centre_and_spread

ODD = 1.5
"""Deviations between the fame of a padded profile's items and of most users'."""

_SCATTERED = 0.8  # Padded profiles share items at under this times the rate at which users do,
_SURE = 3.0  # by this many standard errors.
_INJUSTICE = 3  # Naming an honest user is as bad as missing this many fake ones.


class Padding:
    """`middling` is 1 at each rating that is not extreme, and 0 at the other ratings.

    `obscurity` is how much less known than usual each user's middling items are, in deviations.
    """

    def __init__(self, middling: sp.csr_array, raters: np.ndarray) -> None:
        self.middling = middling
        total, count = middling @ np.log1p(raters, dtype=np.float32), middling.sum(axis=1)
        fame = total / np.maximum(count, 1)
        centre, spread = centre_and_spread(fame[count > 0])
        # Having no middling rating is odd too, unless many users have none.
        bare = (count == 0) & (np.mean(count == 0) < 0.2)
        self.obscurity = np.where(count > 0, (centre - fame) / spread, bare * 2 * ODD)

    def is_scattered(self, users: np.ndarray) -> bool:
        """Whether these users clearly have fewer items in common than others; fans have more."""
        shared, pairs = _overlap(self.middling[users])
        expected = _SCATTERED * pairs * self._usual_overlap
        return shared < expected - _SURE * np.sqrt(expected)

    @cached_property
    def _usual_overlap(self) -> float:
        shared, pairs = _overlap(self.middling)
        return shared / max(pairs, 1)

    def padded_among(self, users: np.ndarray, activity: np.ndarray) -> np.ndarray:
        """Those of a mix of honest and fake `users` who are more likely fake, in order.

        The less obscure half of all users (weighed by `activity`) tells how many are honest. The
        line is then drawn where the users expected on its wrong sides cost least.
        """
        order = np.argsort(-self.obscurity)
        rarity = np.empty(len(order))  # The share of users who are at least as obscure.
        rarity[order] = activity[order].cumsum() / activity.sum()
        users = users[np.argsort(rarity[users])]
        honest = 2 * np.count_nonzero(rarity[users] > 0.5) + 2
        gains = np.arange(1, len(users) + 1) - (1 + _INJUSTICE) * honest * rarity[users]
        gains[self.obscurity[users] < ODD / 2] = -np.inf
        return np.sort(users[: np.argmax(np.r_[0, gains])])


def _overlap(rated: sp.csr_array) -> tuple[float, float]:
    """Of the pairs of ratings by two users, how many are of one item, and how many there are."""
    per_item, per_user = (rated.sum(axis=axis).astype(float) for axis in (0, 1))
    return per_item @ (per_item - 1) / 2, (per_user.sum() ** 2 - per_user @ per_user) / 2
