"""A row threshold chosen from labels, with figures from rows that did not choose it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ranksplit.support.errors import InputError

# Five folds leave four fifths of the labels to choose each threshold.
FOLDS = 5
# A series is dealt to the folds in this many blocks each, since neighbouring rows are near copies.
BLOCKS_PER_FOLD = 4


@dataclass(frozen=True)
class LabelledThreshold:
    """The threshold with the best F1, and how well choosing it that way works.

    Attributes
    ----------
    threshold : float
        Rows that score above it are flagged. Chosen on all labelled rows.
    precision, recall, f1 : float
        Held out: each row is judged by a threshold chosen without its fold.
    roc_auc, average_precision : float
        Of the scores, which use no labels.
    n_labelled, n_anomalous : int
    """

    threshold: float
    precision: float
    recall: float
    f1: float
    roc_auc: float
    average_precision: float
    n_labelled: int
    n_anomalous: int


def choose_threshold(
    scores: ArrayLike, labels: ArrayLike, *, ordered: bool = False
) -> LabelledThreshold:
    """Pick the threshold on `scores` with the best F1, and cross-validate that choice.

    Parameters
    ----------
    scores : (n_rows,) array
    labels : (n_rows,) array
        1 or True for an anomalous row, 0 or False for a normal one, NaN where unknown.
    ordered : bool
        Hold out stretches of rows rather than single rows.

    Examples
    --------
    >>> choose_threshold([1, 2, 1, 8, 2, 9], [0, 0, 0, 1, 0, 1]).threshold
    5.0
    """
    values = np.asarray(scores, np.float64)
    marks = _checked(labels, len(values))
    known = ~np.isnan(marks)
    values, truth = values[known], marks[known] == 1
    n_rows, n_anomalous = len(truth), int(truth.sum())

    if ordered:
        folds = np.arange(n_rows) * (FOLDS * BLOCKS_PER_FOLD) // n_rows % FOLDS
    else:  # Each class is dealt out in turn, so that every fold gets its share of anomalies.
        folds = np.where(truth, np.cumsum(truth), np.cumsum(~truth)) % FOLDS
    order = np.argsort(-values)
    values, truth, folds = values[order], truth[order], folds[order]
    flagged = np.zeros(n_rows, bool)
    for fold in np.unique(folds):
        held = folds == fold
        flagged[held] = values[held] > _best_cut(values[~held], truth[~held])
    found, n_flagged = int((flagged & truth).sum()), int(flagged.sum())

    _, counts, hits = _curve(values, truth)
    recall, fallout = np.r_[0, hits / n_anomalous], np.r_[0, (counts - hits) / (~truth).sum()]
    return LabelledThreshold(
        threshold=_best_cut(values, truth),
        precision=found / max(n_flagged, 1),
        recall=found / n_anomalous,
        f1=2 * found / (n_flagged + n_anomalous),
        roc_auc=float(np.trapezoid(recall, fallout)),
        average_precision=float(np.diff(recall) @ (hits / counts)),
        n_labelled=n_rows,
        n_anomalous=n_anomalous,
    )


def _checked(labels: ArrayLike, n_rows: int) -> np.ndarray:
    rule = "use 1 for an anomalous row, 0 for a normal one, and leave unknown ones empty."
    try:
        marks = np.asarray(labels, np.float64)
    except TypeError, ValueError:
        raise InputError(f"The labels are not numbers; {rule}") from None
    if marks.shape != (n_rows,):
        raise InputError(
            f"The labels have shape {marks.shape}; give one for each of {n_rows} rows."
        )
    odd = np.flatnonzero((marks != 0) & (marks != 1) & ~np.isnan(marks))
    if len(odd):
        raise InputError(f"The label of row {odd[0]} (from 0) is {marks[odd[0]]:g}; {rule}")
    if min((marks == 0).sum(), (marks == 1).sum()) < 2:
        raise InputError("Choosing a threshold needs at least two rows labelled 1 and two 0.")
    return marks


def _curve(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each distinct value of a falling sequence: it, the rows down to it, and the hits."""
    last = np.flatnonzero(np.r_[values[1:] != values[:-1], True])
    return values[last], last + 1, np.cumsum(truth)[last]


def _best_cut(values: np.ndarray, truth: np.ndarray) -> float:
    levels, counts, hits = _curve(values, truth)
    best = int(np.argmax(hits / (counts + hits[-1])))
    if best + 1 == len(levels):
        return float(np.nextafter(levels[best], -np.inf))
    return float(levels[best] / 2 + levels[best + 1] / 2)
