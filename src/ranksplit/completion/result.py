"""What `complete` returns."""

from dataclasses import dataclass, replace
from dataclasses import fields as fields_of
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ranksplit.api.options import whole
from ranksplit.completion.estimates import Fit, Grid, Product
from ranksplit.completion.fakes import FakeGroup
from ranksplit.completion.ids import Ids
from ranksplit.completion.ranking import best_columns
from ranksplit.support.archive import save_archive
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike
from ranksplit.support.frames import Labels
from ranksplit.support.memory import require_memory
from ranksplit.support.threads import Workers

_BLOCK_CELLS = 2**20  # Predictions held at once while ranking items.


class Suspects(NamedTuple):
    """Entries that the model contradicts. A score is an error in deviations of the noise."""

    rows: np.ndarray
    cols: np.ndarray
    values: np.ndarray
    expected: np.ndarray
    scores: np.ndarray


class Recommendations(NamedTuple):
    """Items, best first, with their predicted ratings and whom each is for."""

    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Completion:
    """A fitted completion. `save` writes it, and `ranksplit.load` reads it back.

    Attributes
    ----------
    observed
        The input: an array with NaN for gaps, or a sparse array.
    users, items
        The ids of the rows and of the columns.
    """

    observed: np.ndarray | sp.csr_array
    fit: Fit
    users: Ids
    items: Ids
    labels: Labels | None = None

    @property
    def choices(self) -> dict[str, Any]:
        """Every automatic choice, and how the fit went."""
        return self.fit.choices

    @property
    def rank(self) -> int:
        return self.choices["rank"]

    @property
    def noise_level(self) -> float:
        return self.choices["noise_level"]

    @property
    def converged(self) -> bool:
        return self.choices["converged"]

    @property
    def n_iter(self) -> int:
        return self.choices["n_iter"]

    @property
    def period(self) -> int | None:
        """The rows in a cycle of a time series, if it has one."""
        return self.choices.get("period")

    @cached_property
    def filled(self) -> Any:
        """The input with its gaps filled and every observed entry as it was.

        For sparse input this is a dense array, which is built only when it is asked for.
        """
        return self._wrap(self._fill())

    @cached_property
    def cleaned(self) -> Any:
        """`filled`, with the outliers replaced by their predictions too."""
        table, (rows, cols) = self._fill(), self._places(self._flagged)
        table[rows, cols] = self._at(rows, cols)
        return self._wrap(table)

    @cached_property
    def outliers(self) -> Any:
        """True at corrupt entries and at all ratings by fake users; sparse if the input was."""
        places = self._places(self._flagged)
        mask = sp.csr_array((np.ones(len(places[0]), bool), places), self.observed.shape)
        return mask if sp.issparse(self.observed) else self._wrap(mask.toarray())

    @property
    def fake_groups(self) -> list[FakeGroup]:
        """The coordinated groups that were left out of the fit, each with its targets."""
        return [
            replace(group, users=self.users[group.users], items=self.items[group.items])
            for group in self.fit.fake_groups
        ]

    @property
    def fake_users(self) -> np.ndarray:
        """The members of all those groups."""
        return self.users[self._fake_rows]

    def predict(self, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        """The model's values at pairs of a row (user) and a column (item), which broadcast.

        An unseen user or item is taken for a typical newcomer.
        """
        i, j = self.users.positions(rows), self.items.positions(cols)
        if isinstance(self.fit.estimate, Grid) and (j < 0).any():
            raise InputError(f"The table has only {self.items.count} columns.")
        try:
            i, j = (i, j) if i.shape == j.shape else np.broadcast_arrays(i, j)
        except ValueError:
            raise InputError(f"Rows of shape {i.shape} do not pair with {j.shape}.") from None
        return self._at(i.ravel(), j.ravel()).reshape(i.shape)[()]

    def top_items(
        self, users: ArrayLike, n: int = 10, *, n_jobs: int | None = None
    ) -> Recommendations:
        """For one user or for each of several, the `n` best items that they have not rated."""
        whole("n", n, 1)
        asked = np.asarray(users).ravel()
        positions, n = self.users.positions(asked), min(n, self.items.count)
        starts, rated = self.stored.indptr, self.stored.indices
        unrated, size = self._unrated_items, max(1, _BLOCK_CELLS // self.items.count)

        def rank(first: int) -> tuple[np.ndarray, np.ndarray]:
            rows = positions[first : first + size]
            merits = self.fit.estimate.merits(rows)
            counts = np.where(rows < 0, 0, starts[rows + 1] - starts[rows])
            entries = np.arange(counts.sum()) + (starts[rows + 1] - counts.cumsum()).repeat(counts)
            merits[np.arange(len(rows)).repeat(counts), rated[entries]] = -np.inf
            merits[:, unrated] = -np.inf
            who, what = best_columns(merits, n)
            return first + who, what

        if len(asked) <= size:
            who, what = rank(0)
        else:
            with Workers(n_jobs) as workers:
                who, what = np.hstack(workers.map(rank, range(0, len(asked), size)))
        return Recommendations(asked[who], self.items[what], self._at(positions[who], what))

    def suspects(self) -> Suspects:
        """The entries that are too far from their predictions, farthest first."""
        chosen = np.flatnonzero(self.fit.scores > self.fit.threshold)
        chosen = chosen[np.argsort(-self.fit.scores[chosen], kind="stable")]
        rows, cols = self._places(chosen)
        values, scores = self.stored.data[chosen], self.fit.scores[chosen]
        return Suspects(self.users[rows], self.items[cols], values, self._at(rows, cols), scores)

    def summary(self) -> str:
        """One line on what was found."""
        height, width = self.observed.shape
        parts = [f"{height:,} x {width:,} with {len(self.fit.scores):,} entries observed"]
        parts += [f"rank {self.rank}", *([f"period {self.period}"] if self.period else [])]
        parts.append(f"{np.count_nonzero(self.fit.scores > self.fit.threshold):,} suspect")
        if self.fit.fake_groups:
            parts.append(f"{len(self.fake_users):,} fake users left out")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return f"<Completion: {self.summary()}>"

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model and the observed entries. A frame's labels are not kept."""
        fit, stored = self.fit, self.stored
        arrays = {"data": stored.data, "indices": stored.indices, "indptr": stored.indptr}
        arrays |= {"scores": fit.scores}
        arrays |= {f.name: getattr(fit.estimate, f.name) for f in fields_of(fit.estimate)}
        for number, group in enumerate(fit.fake_groups):
            arrays |= {f"fake_users_{number}": group.users, f"targets_{number}": group.items}
        for ids in (self.users, self.items):
            arrays |= {} if ids.names is None else {f"{ids.what}_names": ids.names}
        fields = {
            "shape": stored.shape,
            "sparse": sp.issparse(self.observed),
            "axes": [self.users.what, self.items.what],
            "threshold": fit.threshold,
            "choices": fit.choices,
            "directions": [group.direction for group in fit.fake_groups],
        }
        save_archive(path, "completion", fields, arrays, overwrite=overwrite)

    @classmethod
    def from_archive(cls, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        observed = sp.csr_array(
            (arrays["data"], arrays["indices"], arrays["indptr"]), tuple(fields["shape"])
        )
        observed.check_format(full_check=True)
        kind = Grid if "cells" in arrays else Product
        estimate = kind(*(arrays[field.name] for field in fields_of(kind)))
        groups = [
            FakeGroup(arrays[f"fake_users_{number}"], arrays[f"targets_{number}"], direction)
            for number, direction in enumerate(fields["directions"])
        ]
        fit = Fit(estimate, arrays["scores"], fields["threshold"], fields["choices"], groups)
        users, items = (
            Ids(what, count, arrays.get(f"{what}_names"))
            for what, count in zip(fields["axes"], observed.shape, strict=True)
        )
        return cls(observed if fields["sparse"] else _with_gaps(observed), fit, users, items)

    @cached_property
    def stored(self) -> sp.csr_array:
        """The observed entries as a sparse array, whatever the input was."""
        return self.observed if sp.issparse(self.observed) else stored_entries(self.observed)

    @cached_property
    def _unrated_items(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.stored.indices, minlength=self.items.count) == 0)

    @cached_property
    def _fake_rows(self) -> np.ndarray:
        return np.sort(np.concatenate([np.empty(0, int), *(g.users for g in self.fit.fake_groups)]))

    @cached_property
    def _flagged(self) -> np.ndarray:
        fake = np.isin(np.arange(self.users.count), self._fake_rows)
        by_fakes = fake.repeat(np.diff(self.stored.indptr))
        return np.flatnonzero((self.fit.scores > self.fit.threshold) | by_fakes)

    def _places(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.stored.indptr.searchsorted(entries, "right") - 1, self.stored.indices[entries]

    def _at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return self.fit.estimate.at(rows, cols).astype(self.observed.dtype, copy=False)

    def _fill(self) -> np.ndarray:
        height, width = self.observed.shape
        remedy = "ask for the entries that you need with predict or top_items"
        require_memory(32 * height * width, f"A filled {height:,} x {width:,} matrix", remedy)
        table = _with_gaps(self.observed) if sp.issparse(self.observed) else self.observed.copy()
        np.copyto(table, self.fit.estimate.cells, where=np.isnan(table))
        return table

    def _wrap(self, table: np.ndarray) -> Any:
        return self.labels.wrap(table) if self.labels else table


def stored_entries(table: np.ndarray) -> sp.csr_array:
    """A table's observed entries, zeros included, as a sparse array."""
    seen = ~np.isnan(table)
    starts = np.r_[0, seen.sum(axis=1).cumsum()]
    return sp.csr_array((table[seen], np.nonzero(seen)[1], starts), table.shape)


def _with_gaps(stored: sp.csr_array) -> np.ndarray:
    table, listed = np.full(stored.shape, np.nan, stored.dtype), stored.tocoo()
    table[listed.row, listed.col] = listed.data
    return table
