"""The three solvers as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ranksplit.api import METHODS
from ranksplit.api.options import whole
from ranksplit.estimators.projection import Projector
from ranksplit.estimators.saving import common_fields, restored
from ranksplit.results.decomposition import Decomposition
from ranksplit.support.archive import save_archive
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike
from ranksplit.support.threads import single_threaded_blas

_OPTIONS = {"auto": ("rank",), "pcp": ("lam",), "godec": ("rank", "sparsity", "lam")}
# `partial_fit` solves each batch together with this many earlier rows, so that a batch too small
# to decompose by itself, even one row, still can be.
MEMORY_ROWS = 200


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components that outliers do not sway, in fitting or in transforming.

    `inverse_transform(transform(X))` is X without its outliers, noise and gaps, for new rows too.
    The data is not centred: an offset shared by all rows is one of the components.

    Parameters
    ----------
    n_components : int, optional
        The rank; for "pcp", a cap on it. By default it is found.
    method : {"auto", "pcp", "godec"}
        `decompose`, `pcp` or `godec`.
    rank : int, optional
        Another name for `n_components`.
    max_rank, lam, sparsity, tol, max_iter, random_state, n_jobs
        As in the method's function.

    Attributes
    ----------
    components_ : (n_components_, n_features) array
        Orthonormal rows.
    singular_values_ : (n_components_,) array
    n_components_ : int
    low_rank_, sparse_ : (n_samples, n_features) arrays
        The split of the training rows, or of the last batch. They are not saved.
    decomposition_ : Decomposition
        The last solve, with its `summary()`. It is not saved.
    noise_level_ : float
    n_iter_, n_samples_seen_ : int

    Examples
    --------
    >>> import ranksplit as rs
    >>> problem = rs.datasets.planted(400, 60, rank=3, outliers=0.1)
    >>> model = rs.RobustPCA().fit(problem.X[:300])
    >>> cleaned = model.inverse_transform(model.transform(problem.X[300:]))
    >>> model.n_components_, rs.metrics.relative_error(cleaned, problem.low_rank[300:]) < 1e-3
    (3, True)
    """

    n_samples_seen_: int
    _projector: Projector
    _recent: np.ndarray

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "auto",
        rank: int | None = None,
        max_rank: int | None = None,
        lam: float | None = None,
        sparsity: float | None = None,
        tol: float | None = None,
        max_iter: int = 1000,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.rank = rank
        self.max_rank = max_rank
        self.lam = lam
        self.sparsity = sparsity
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decompose X, in which NaN is missing. `y` is ignored."""
        X = self._checked(X, reset=True)
        if (rank := self._rank()) and rank > min(X.shape):
            raise InputError(
                f"n_components={rank} is more than X allows, with n_samples={len(X)} and "
                f"n_features={X.shape[1]}; ask for at most {min(X.shape)}."
            )
        return self._update(X, first=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch of rows of any size. Time and memory do not grow with the rows seen."""
        first = not hasattr(self, "components_")
        return self._update(self._checked(X, reset=first), first)

    def _update(self, X: np.ndarray, first: bool) -> Self:
        rows = X if first else np.vstack([self._recent, X], dtype=X.dtype)
        split = self._decompose(rows)
        seen = len(X) + (0 if first else self.n_samples_seen_)
        earlier = None if first or seen == len(rows) else self._projector
        self._batch = slice(len(rows) - len(X), None)
        with single_threaded_blas():  # Or its idle threads would spin through the next call.
            self._projector = Projector.fit(rows, split, self._batch, earlier)
        self._recent = rows[-MEMORY_ROWS:].copy()
        self.decomposition_, self.n_iter_, self.n_samples_seen_ = split, split.n_iter, seen
        self.noise_level_ = split.noise_level
        return self._publish(X.dtype)

    def _publish(self, dtype: np.dtype) -> Self:
        self.components_ = self._projector.components.astype(dtype)
        self.singular_values_ = self._projector.singular_values.astype(dtype)
        self.n_components_ = self._n_features_out = len(self.components_)
        return self

    def _rank(self) -> int | None:
        if self.rank and self.n_components and self.rank != self.n_components:
            raise InputError("n_components and rank are the same setting; give only one of them.")
        rank = self.rank if self.n_components is None else self.n_components
        return None if rank is None else whole("n_components", rank, 1)

    def _decompose(self, X: np.ndarray) -> Decomposition:
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        rank = self._rank()
        most = None if self.max_rank is None else whole("max_rank", self.max_rank, 1)
        if rank and self.method == "pcp":
            most = min(rank, most or rank)
            rank = None
        # The first batches may have fewer rows than the rank.
        options = {"rank": rank and min(rank, *X.shape), "lam": self.lam, "sparsity": self.sparsity}
        options = {name: value for name, value in options.items() if value is not None}
        if unused := [name for name in options if name not in _OPTIONS[self.method]]:
            raise InputError(f'method="{self.method}" has no {unused[0]}; leave it out.')
        shared = {
            name: getattr(self, name) for name in ("tol", "max_iter", "random_state", "n_jobs")
        }
        return METHODS[self.method](X, max_rank=most and min(most, *X.shape), **options, **shared)

    @property
    def low_rank_(self) -> np.ndarray:
        return self.decomposition_.low_rank[self._batch]

    @property
    def sparse_(self) -> np.ndarray:
        return self.decomposition_.sparse[self._batch]

    def transform(self, X: Any) -> np.ndarray:
        """Each row's coordinates along the components, unswayed by its outliers and gaps."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        return self._projector.scores(X, self.n_jobs).astype(X.dtype, copy=False)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The low-rank rows that have these coordinates."""
        check_is_fitted(self)
        scores = check_array(X, dtype=[np.float64, np.float32], ensure_min_features=0)
        if scores.shape[1] != self.n_components_:
            raise InputError(
                f"X has {scores.shape[1]} columns, but there are {self.n_components_} components; "
                "pass what transform returned."
            )
        return scores @ self.components_.astype(scores.dtype, copy=False)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the fitted model, without pickle or training rows. `ranksplit.load` opens it."""
        fields = common_fields(self) | {
            "dtype": self.components_.dtype.name,
            "fitted": [self.n_iter_, self.n_samples_seen_, self.noise_level_],
        }
        save_archive(path, "robust_pca", fields, self._projector._asdict(), overwrite=overwrite)

    @classmethod
    def from_archive(cls, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        model = restored(cls, fields)
        model._projector = Projector(**arrays)
        model.n_iter_, model.n_samples_seen_, model.noise_level_ = fields["fitted"]
        model._recent = model._projector.stand_ins(min(MEMORY_ROWS, model.n_samples_seen_))
        return model._publish(np.dtype(fields["dtype"]))

    def _checked(self, X: Any, reset: bool) -> np.ndarray:
        dtypes = [np.float64, np.float32]
        return validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
