"""The largest few numbers of each row."""

import numpy as np

_GROUPS_A_PLACE, _FEWEST_GROUPS = 8, 128  # Few of a row's best then share a group.


def best_columns(merits: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's `n` largest entries, best first. -inf is never chosen.

    Each row is dealt into groups. The n-th largest of their maxima is a bar that the row's best n
    clear and little else does, so only a few entries need sorting. Ties go to the first column.
    """
    height, width = merits.shape
    groups = min(max(_GROUPS_A_PLACE * n, _FEWEST_GROUPS), width)
    maxima = (
        merits[:, : width - width % groups].reshape(height, width // groups, groups).max(axis=1)
    )
    bar = np.maximum(np.partition(maxima, -n, axis=1)[:, -n], np.finfo(merits.dtype).min)
    rows, columns = np.divmod(np.flatnonzero(merits >= bar[:, None]), width)
    columns = columns[np.lexsort((-merits[rows, columns], rows))]
    kept = np.arange(len(rows)) - rows.searchsorted(np.arange(height))[rows] < n
    return rows[kept], columns[kept]
