"""What a fit leaves behind: something that predicts any entry, and the record of its choices."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ranksplit.completion.fakes import FakeGroup

_CHUNK = 8192  # Pairs at a time, so that their gathered factors stay in cache.


@dataclass(frozen=True)
class Grid:
    """An estimate of every cell of a table. A row that it does not have (-1) gets the average."""

    cells: np.ndarray

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        values = self.cells[rows, cols]
        if (unseen := rows < 0).any():
            values[unseen] = self.cells.mean(axis=0)[cols[unseen]]
        return values

    def merits(self, rows: np.ndarray) -> np.ndarray:
        return self.at(*np.broadcast_arrays(rows[:, None], np.arange(self.cells.shape[1])))


@dataclass(frozen=True)
class Product:
    """Ratings as `offset + unit * users @ items.T`, held within `bounds`.

    `user_slots` and `item_slots` map a position to a row of the factors. The factors' last rows
    stand for anyone and anything unseen, and so does position -1.
    """

    users: np.ndarray
    items: np.ndarray
    user_slots: np.ndarray
    item_slots: np.ndarray
    offset: np.ndarray
    unit: np.ndarray
    bounds: np.ndarray

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        products = np.empty(len(rows))
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            users = self.users.take(self.user_slots[rows[part]], axis=0)
            items = self.items.take(self.item_slots[cols[part]], axis=0)
            products[part] = np.einsum("nk,nk->n", users, items)
        return self._rescale(products)

    def merits(self, rows: np.ndarray) -> np.ndarray:
        """Whole rows of numbers that rank as the ratings do, even beyond the bounds."""
        return self.users[self.user_slots[rows]] @ self._by_item

    @cached_property
    def _by_item(self) -> np.ndarray:
        return np.ascontiguousarray(self.items.take(self.item_slots[:-1], axis=0).T)

    @property
    def cells(self) -> np.ndarray:
        return self._rescale(self.merits(np.arange(len(self.user_slots) - 1)).astype(float))

    def _rescale(self, products: np.ndarray) -> np.ndarray:
        products *= self.unit
        products += self.offset
        return products.clip(self.bounds[0], self.bounds[1], out=products)


@dataclass(frozen=True)
class Fit:
    """`scores` has one number for each observed entry, in row order: its error in deviations."""

    estimate: Grid | Product
    scores: np.ndarray
    threshold: float
    choices: dict[str, Any]
    fake_groups: list[FakeGroup] = field(default_factory=list)
