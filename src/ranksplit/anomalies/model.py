"""The public entry points: `find_anomalies`, and the model that scores later rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ranksplit.anomalies.assembly import Scored
from ranksplit.anomalies.frames import open_table
from ranksplit.anomalies.normal import ROW_THRESHOLD, Normal, learn, score
from ranksplit.anomalies.result import Anomalies
from ranksplit.anomalies.seasons import FEWEST_CYCLES
from ranksplit.anomalies.storage import flatten, plain_names, rebuild
from ranksplit.anomalies.tables import Source
from ranksplit.api.options import generator, number, whole
from ranksplit.support.archive import save_archive
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike
from ranksplit.support.threads import Workers

# Of two rows, neither is the odd one.
FEWEST_ROWS = 3


def find_anomalies(
    table: Any,
    *,
    ordered: bool | None = None,
    sensitivity: float = 1.0,
    period: int | None = None,
    columns: Sequence[Any] | None = None,
    ignore: Sequence[Any] = (),
    names: Sequence[Any] | None = None,
    labels: Any = None,
    rank: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Anomalies:
    """Score every cell, row and column of a table, and say what the odd cells should have been.

    Parameters
    ----------
    table : array, or pandas or Polars frame or series
        Rows are records or time steps. NaN is missing. A frame's time, id, label and text
        columns are carried along, not analysed.
    ordered : bool, optional
        Whether the rows are a time series, in which stuck values and drift are sought too. By
        default they are if there is a time column or index, or a `period`.
    sensitivity : float
        The thresholds, calibrated on the data, are divided by it: 2 flags more, 0.5 fewer.
    period : int, optional
        The rows in one cycle of a seasonal series. The series needs three cycles, whole or not.
    columns, ignore : sequences of names, optional
        The only columns to analyse, and columns to leave out.
    names : sequence, optional
        Names for the columns of an array.
    labels : (n_rows,) array, optional
        1 for an anomalous row, 0 for a normal one, NaN if unknown. They choose the row threshold
        with the best F1, and change no score.
    rank : int, optional
        The number of factors. By default, as many as stand above the noise.
    random_state : int, Generator or None
        Seeds the sample of rows to which a long table's model is fitted.
    n_jobs : int, optional
        Threads; every core by default.

    Returns
    -------
    Anomalies

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 8)) + 0.05 * rng.normal(size=(500, 8))
    >>> X[100, 3] += 2
    >>> X[300:340, 6] = X[300, 6]
    >>> found = find_anomalies(X, ordered=True)
    >>> sorted(event[:4] for event in found.events)
    [('spike', 100, 101, (3,)), ('stuck', 300, 340, (6,))]
    """
    source = open_table(table, names)
    if source.n_rows < FEWEST_ROWS:
        raise InputError(
            f"The table has {source.n_rows} rows; it takes {FEWEST_ROWS} to tell what is normal."
        )
    roles = _roles(source, columns, ignore)
    places = [place for place, role in enumerate(roles) if role == "analysed"]
    if not places:
        raise InputError("The table has no column of measurements; name some with columns=.")
    sensitivity = number("sensitivity", sensitivity) or 1.0
    _check_shape_options(period, rank, ordered, source.n_rows, len(places))
    if ordered is None:
        ordered = period is not None or source.is_series(roles)

    order = source.time_order() if ordered else None
    X = _arranged(source, places, order)
    period = None if period is None else int(period)
    with Workers(n_jobs) as workers:
        normal, scores = learn(
            X,
            ordered=ordered,
            period=period,
            rank=rank,
            rng=generator(random_state),
            workers=workers,
        )
        analysed = [source.names[place] for place in places]
        model = AnomalyModel(
            analysed, source.named, bool(ordered), period, sensitivity, ROW_THRESHOLD, normal
        )
        return Scored(source, roles, places, order, X, scores, workers).report(model, labels)


@dataclass(frozen=True, repr=False, eq=False)
class AnomalyModel:
    """What is normal in a table, learnt once and used to score later rows.

    Make one with `fit`, take it from `find_anomalies(...).model`, or open one with `load`.

    Attributes
    ----------
    columns : list
        The names of the analysed columns, or their positions if they had none.
    ordered : bool
    period : int or None
    sensitivity : float
    row_threshold : float
        At sensitivity 1.
    missing : dict
        The missing-value codes of the file that `ranksplit table` fitted it on, each with the
        positions in `columns` where it counts, or None for all. Scoring reads them as NaN.
    time : list
        The columns that `ranksplit table --time` named.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2)) @ rng.normal(size=(2, 8)) + 0.05 * rng.normal(size=(600, 8))
    >>> model = AnomalyModel.fit(X[:500])
    >>> X[510, 3] += 2
    >>> np.argwhere(model.score(X[500:]).flags).tolist()
    [[10, 3]]
    """

    columns: list[Any]
    named: bool
    ordered: bool
    period: int | None
    sensitivity: float
    row_threshold: float
    normal: Normal
    missing: dict[str, list[int] | None] = field(default_factory=dict)
    time: list[str] = field(default_factory=list)

    @staticmethod
    def fit(table: Any, **options: Any) -> AnomalyModel:
        """Learn from a table, which may hold some anomalies. The options are `find_anomalies`'."""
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
        """Score other rows. Columns are matched by name, or by position where either has none.

        Columns that the model does not know are carried along. A seasonal series may start
        anywhere in its cycle.
        """
        source = open_table(table, names)
        if not source.n_rows:
            raise InputError("The table has no rows to score.")
        model = replace(self, sensitivity=number("sensitivity", sensitivity) or self.sensitivity)
        places = self._places(source)
        roles = ["ignored"] * len(source.names)
        for place in places:
            roles[place] = "analysed"
        order = source.time_order() if self.ordered else None
        X = self._without_codes(_arranged(source, places, order))
        with Workers(n_jobs) as workers:
            scores = score(self.normal, X, workers)
            return Scored(source, roles, places, order, X, scores, workers).report(model, labels)

    def row_scores(self, table: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Only the row scores of an array whose columns are the model's, which is quicker."""
        source = open_table(table, None)
        X = self._without_codes(source.values(self._places(source)))
        with Workers(n_jobs) as workers:
            return score(self.normal, X, workers).rows

    def _without_codes(self, X: np.ndarray) -> np.ndarray:
        for code, places in self.missing.items():
            try:
                coded = np.equal(X, float(code.replace(",", ".")))
            except ValueError:  # A word, which no array of numbers holds.
                continue
            if places is not None:
                coded &= np.isin(np.arange(X.shape[1]), places)
            X = np.where(coded, np.nan, X) if coded.any() else X
        return X

    def _places(self, source: Source) -> list[int]:
        if self.named and source.named:
            if source.names == self.columns:
                return list(range(len(self.columns)))
            return _find(source, self.columns, "which the model was fitted on")
        places = [place for place, role in enumerate(source.roles()) if role == "analysed"]
        if len(places) == len(self.columns):
            return places
        if len(source.names) == len(self.columns):
            return list(range(len(self.columns)))
        raise InputError(
            f"The table has {len(places)} columns of measurements, and the model was fitted on "
            f"{len(self.columns)}; give the same ones, or name them on both sides."
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model as plain arrays. `ranksplit.load` opens it."""
        save_archive(path, "anomaly_model", *self.to_archive(), overwrite=overwrite)

    def to_archive(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        fields = {name: value for name, value in vars(self).items() if name != "normal"}
        return fields | {"columns": plain_names(self.columns)}, flatten(self.normal)

    @classmethod
    def from_archive(cls, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        normal = rebuild(Normal, arrays)
        # The compiled step trusts these sizes.
        mean, noise, basis, spread = normal.subspace
        if {mean.shape, noise.shape, basis.shape[1:], spread.shape} != {(len(fields["columns"]),)}:
            raise ValueError("The arrays do not fit the columns.")
        return cls(**fields, normal=normal)

    def __repr__(self) -> str:
        rank, kind = len(self.normal.subspace.basis), "a series" if self.ordered else "records"
        return f"<AnomalyModel of {kind}: {len(self.columns)} columns, rank {rank}>"


def _arranged(source: Source, places: list[int], order: np.ndarray | None) -> np.ndarray:
    values = source.values(places)
    return values if order is None else values[order]


def _roles(source: Source, columns: Sequence[Any] | None, ignore: Sequence[Any]) -> list[str]:
    roles = source.roles()
    if columns is not None:
        roles = ["ignored" if role == "analysed" else role for role in roles]
        for place in _find(source, columns, "which columns= names"):
            if roles[place] != "ignored" and np.isnan(source.values([place])).all():
                raise InputError(f"Column {source.names[place]!r} holds no numbers to analyse.")
            roles[place] = "analysed"
    for place in _find(source, ignore, "which ignore= names"):
        roles[place] = "ignored"
    return roles


def _find(source: Source, wanted: Sequence[Any], why: str) -> list[int]:
    """The place of each wanted name. Names are compared as text, as a saved model keeps them."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(source.names):
        places.setdefault(str(name), []).append(place)
    keys = [wanted] if isinstance(wanted, str) else [str(name) for name in wanted]
    if lacking := [key for key in keys if key not in places]:
        raise InputError(f"The table lacks {', '.join(map(repr, lacking[:10]))}, {why}.")
    if twice := [key for key in keys if len(places[key]) > 1]:
        raise InputError(f"The table has several columns called {twice[0]!r}; rename them.")
    return [places[key][0] for key in keys]


def _check_shape_options(
    period: int | None, rank: int | None, ordered: bool | None, n_rows: int, width: int
) -> None:
    most = min(n_rows, width) - 1
    if rank is not None and whole("rank", rank, 0) > most:
        raise InputError(f"rank must be a whole number from 0 to {most}, not {rank!r}.")
    if period is None:
        return
    whole("period", period, 2)
    if ordered is not None and not ordered:
        raise InputError("A period needs ordered rows; leave out ordered=False.")
    if n_rows < FEWEST_CYCLES * period:
        raise InputError(
            f"A period of {period} needs {FEWEST_CYCLES * period} rows, and the table has "
            f"{n_rows}; give a longer series, or leave the period out."
        )
