"""Fit what is normal, and score rows against it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ranksplit.anomalies.labels import choose_threshold
from ranksplit.anomalies.result import Anomalies, Event
from ranksplit.support.archive import save_archive
from ranksplit.support.files import PathLike


@dataclass
class AnomalyModel:
    """What normal rows look like."""

    columns: list[Any]
    ordered: bool
    period: int | None
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, table: Any, **options: Any) -> "AnomalyModel":
        return find_anomalies(table, **options).model

    def score(
        self,
        table: Any,
        *,
        names: Sequence[Any] | None = None,
        sensitivity: float | None = None,
        labels: Any = None,
        n_jobs: int | None = None,
    ) -> Anomalies:
        X = np.asarray(table, float)
        cells = np.nan_to_num(np.abs(X - self.centre) / self.scale)
        threshold = 5 / (sensitivity or 1)
        flags, rows = cells > threshold, cells.max(axis=1)
        expected = np.broadcast_to(self.centre, X.shape).copy()
        events = [
            Event("spike", i, i + 1, (j,), (self.columns[j],), i, float(cells[i, j]))
            for i, j in np.argwhere(flags).tolist()
        ]
        return Anomalies(
            rows, cells, cells.mean(axis=0), flags, rows > threshold, expected,
            np.where(flags, expected, X), events, threshold, threshold, self,
            None if labels is None else choose_threshold(rows, labels, ordered=self.ordered),
            {"rank": 1, "ordered": self.ordered, "period": self.period},
        )  # fmt: skip

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        fields = {"columns": self.columns, "ordered": self.ordered, "period": self.period}
        arrays = {"centre": self.centre, "scale": self.scale}
        save_archive(path, "anomaly_model", fields, arrays, overwrite=overwrite)

    @classmethod
    def from_archive(cls, fields: dict[str, Any], arrays: dict[str, Any]) -> Self:
        return cls(**fields, **arrays)


def find_anomalies(
    table: Any,
    *,
    ordered: bool | None = None,
    sensitivity: float = 1.0,
    period: int | None = None,
    names: Sequence[Any] | None = None,
    labels: Any = None,
    rank: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Anomalies:
    """Score every cell, row and column of a table."""
    X = np.asarray(table, float)
    columns = list(range(X.shape[1]) if names is None else names)
    scale = np.nanstd(X, axis=0) + 1e-300
    model = AnomalyModel(columns, bool(ordered), period, np.nanmedian(X, axis=0), scale)
    return replace(model.score(X, sensitivity=sensitivity, labels=labels))
