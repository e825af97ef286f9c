"""The result of every solver."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ranksplit.results import diagnosis, saving
from ranksplit.results.history import History, Status
from ranksplit.results.parts import Parts
from ranksplit.support.archive import save_archive
from ranksplit.support.arrays import Array
from ranksplit.support.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """X = L + S + noise. Unpack it as `L, S = d`.

    L is kept as factors, and the dense parts are built when they are first asked for. They are
    the same kind of array as X, with its labels, and its dtype if that is a floating-point one.

    Attributes
    ----------
    method : str
        "auto", "pcp" or "godec".
    shape : (int, int)
    singular_values : ndarray
        Those of L, largest first.
    noise_level : float
        The standard deviation of what is neither L nor S; a typical column's if they differ.
        It is 0 for `pcp`, whose model has no noise.
    n_observed, n_outliers : int
        The entries of X that were observed, and the entries of S that are not zero.
    status : Status
    history : History
        Residual, rank, outlier share and objective at each iteration.
    missing_rows, missing_columns : ndarray of int
        Positions with no observed entry. L is NaN there.
    corrupt_rows, corrupt_columns : ndarray of int
        Positions at which most observed entries are outliers.
    details : dict
        The method's own settings and automatic choices.
    """

    method: str
    shape: tuple[int, int]
    singular_values: np.ndarray
    noise_level: float
    n_observed: int
    n_outliers: int
    status: Status
    history: History
    missing_rows: np.ndarray
    missing_columns: np.ndarray
    corrupt_rows: np.ndarray
    corrupt_columns: np.ndarray
    details: dict[str, Any]
    parts: Parts = field(repr=False)

    @cached_property
    def low_rank(self) -> Array:
        """L: what is normal. It fills in the entries that were not observed."""
        return self.parts.dressed(self.parts.low_rank())

    @cached_property
    def sparse(self) -> Array:
        """S: the outliers. It is 0 where X is missing, and infinite where X is."""
        return self.parts.dressed(self.parts.sparse)

    @cached_property
    def components(self) -> Array:
        """Orthonormal rows that span L's rows, of shape (rank, columns)."""
        return self.parts.components()

    @cached_property
    def scores(self) -> Array:
        """Each row's coordinates, of shape (rows, rank): L = scores @ components."""
        return self.parts.scores()

    @property
    def pca_singular_values(self) -> np.ndarray:
        """The leading singular values of X itself, which plain (uncentred) PCA would give."""
        return self.parts.plain_values

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    @property
    def outlier_share(self) -> float:
        return self.n_outliers / self.n_observed

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def duality_gap(self) -> float | None:
        """For `pcp`, the share by which the objective can still exceed its optimum."""
        return self.details.get("duality_gap")

    @property
    def checks(self) -> list[diagnosis.Check]:
        """Whether the data suits the model and the split is sound, each with its remedy."""
        return diagnosis.checks(self)

    def summary(self) -> str:
        """What was found, and whether to trust it, in plain words."""
        return diagnosis.as_text(self)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one file, without pickle, that `ranksplit.load` opens."""
        save_archive(path, "decomposition", *saving.flatten(self), overwrite=overwrite)

    @classmethod
    def from_archive(cls, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(**saving.rebuild(fields, arrays))

    def __iter__(self) -> Iterator[Array]:
        yield self.low_rank
        yield self.sparse

    def __repr__(self) -> str:
        return (
            f"Decomposition({self.method}, {self.shape[0]} x {self.shape[1]}, rank {self.rank}, "
            f"{self.outlier_share:.2%} outliers, {self.status} after {self.n_iter} iterations)"
        )

    def _repr_html_(self) -> str:
        return diagnosis.as_html(self)
