"""`find_anomalies` as a scikit-learn outlier detector."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ranksplit.anomalies import Anomalies, AnomalyModel, find_anomalies
from ranksplit.anomalies.model import FEWEST_ROWS
from ranksplit.anomalies.tables import Source
from ranksplit.estimators.saving import common_fields, restored
from ranksplit.support.archive import save_archive
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike

# scikit-learn expects a detector to flag some of its training rows, even if none is odd.
LEAST_FLAGGED = 0.001


class AnomalyDetector(OutlierMixin, BaseEstimator):
    """Learn what is normal from a table, which may hold anomalies, and flag odd rows.

    Signs follow scikit-learn: `predict` gives -1 for an anomaly, and lower `score_samples` are
    more anomalous. Every column is analysed, and NaN is missing.

    Parameters
    ----------
    contamination : "auto" or float
        The share of training rows to flag. "auto" uses the threshold that is calibrated on the
        data, lowered if need be to flag one training row in a thousand.
    sensitivity : float
        With "auto", 2 flags more and 0.5 fewer.
    ordered : bool
        Whether the rows are a time series. A row's score then depends on its neighbours.
    period, rank, random_state, n_jobs
        As in `find_anomalies`. A period makes the rows ordered.

    Attributes
    ----------
    model_ : AnomalyModel
    offset_ : float
        `decision_function` is `score_samples` less this.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(503, 2)) @ rng.normal(size=(2, 8)) + 0.05 * rng.normal(size=(503, 8))
    >>> X[501, 3] += 2
    >>> AnomalyDetector().fit(X[:500]).predict(X[500:]).tolist()
    [1, -1, 1]
    """

    def __init__(
        self,
        *,
        contamination: str | float = "auto",
        sensitivity: float = 1.0,
        ordered: bool = False,
        period: int | None = None,
        rank: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.contamination = contamination
        self.sensitivity = sensitivity
        self.ordered = ordered
        self.period = period
        self.rank = rank
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the rows of X. `y` is ignored."""
        self._fit(X)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """`fit(X).predict(X)`, in half the time."""
        return np.where(self._fit(X) < self.offset_, -1, 1)

    def _fit(self, X: Any) -> np.ndarray:
        share = self.contamination
        if share != "auto" and not (isinstance(share, Real) and 0 < float(share) <= 0.5):
            raise InputError(f'contamination must be "auto" or a share up to 0.5, not {share!r}.')
        found = find_anomalies(
            Source(self._checked(X, reset=True), None, lent=True),
            ordered=bool(self.ordered or self.period),
            sensitivity=self.sensitivity,
            period=self.period,
            rank=self.rank,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        self.model_, scores = found.model, -found.row_scores
        if share == "auto":
            self.offset_ = max(-found.row_threshold, float(np.quantile(scores, LEAST_FLAGGED)))
        else:
            self.offset_ = float(np.quantile(scores, float(share)))
        return scores

    def score_samples(self, X: Any) -> np.ndarray:
        """The negated row scores: the lower, the more anomalous."""
        check_is_fitted(self)
        return -self.model_.row_scores(self._checked(X, reset=False), n_jobs=self.n_jobs)

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an anomalous row and 1 for a normal one."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any) -> Anomalies:
        """Which cells of these rows are odd, and what they should have been."""
        check_is_fitted(self)
        values = self._checked(X, reset=False)
        return self.model_.score(X if hasattr(X, "columns") else values, n_jobs=self.n_jobs)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the fitted detector, without pickle. `ranksplit.load` opens it."""
        fields = common_fields(self) | {"offset": self.offset_}
        model, arrays = self.model_.to_archive()
        save_archive(
            path, "anomaly_detector", fields | {"model": model}, arrays, overwrite=overwrite
        )

    @classmethod
    def from_archive(cls, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        detector = restored(cls, fields)
        detector.model_ = AnomalyModel.from_archive(fields["model"], arrays)
        detector.offset_ = float(fields["offset"])
        return detector

    def _checked(self, X: Any, reset: bool) -> np.ndarray:
        return validate_data(
            self,
            X,
            reset=reset,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=FEWEST_ROWS if reset else 1,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
