"""The low-rank part of a window of frames, found by the package's solvers.

The solver splits a matrix of frames by sampled cells, with known objects as missing entries. Its
scores say how much of each component a frame holds, and regressing every cell on them extends the
components to the whole picture.
"""

import copy
from typing import Any

import numpy as np

from ranksplit import api
from ranksplit.video.grid import Grid
from ranksplit.video.scene import LEARNED, Scene, View
from ranksplit.video.settings import Settings

_SAMPLES = 16  # Frames of a window: four for each of the ranks that light usually needs.
_COLUMNS = 600  # Cells that the solver sees: far more than the frames, which is all that it needs.
_LEAST_FRAMES = 4
_TOL, _MAX_ITER = 1e-3, 30  # Eight-bit footage holds no more precision.
_MOST_CHANGE = 0.3  # Of the luma: bounds the harm of an object that was not flagged.
_LEAST_SPREAD = 0.5  # Grey levels. A component that varies less is noise.


class Windows:
    """Keeps one scene's basis stocked with the components of the frames about to be played."""

    def __init__(
        self, scene: Scene, settings: Settings, window: int, step: int, n_jobs: int | None
    ) -> None:
        self.scene, self.settings, self.step, self.n_jobs = scene, settings, step, n_jobs
        self._overlap = max(min(window - step, step), step // 8)
        self._newest = 0

    def fit(self, window: list[np.ndarray]) -> int:
        """Add the components of these reduced frames beside the last window's. Returns the rank."""
        grid, low_rank = self.scene.grid, self.scene.low_rank
        # A copy of the model runs ahead to mark the objects, even those that stand still.
        scout = copy.deepcopy(self.scene, {id(grid): grid})
        places = evenly(
            len(window), max(round(grid.effort * _SAMPLES), 2 * (self.settings.rank or 0))
        )
        views = [scout.step(window[place], thorough=True) for place in places]
        pictures, rank = _components(grid, low_rank.plate, views, self.settings, self.n_jobs)
        kept = low_rank.basis[len(low_rank.basis) - self._newest :]
        low_rank.basis = np.concatenate([low_rank.basis[: low_rank.learned], kept, pictures])
        low_rank.trust = np.ones(len(low_rank.basis))
        self._newest = len(pictures)
        return rank

    def blend(self, age: int) -> None:
        """Across the overlap, move the trust from the older window's components to the newer's."""
        low_rank = self.scene.low_rank
        older = slice(low_rank.learned, len(low_rank.basis) - self._newest)
        share = (age % self.step + 1) / (self._overlap + 1) if age >= self.step else 1
        if share < 1:
            # Cubed, since the data outweigh all but a faint trust.
            low_rank.trust[older], low_rank.trust[older.stop :] = (1 - share) ** 3, share**3
        else:
            if older.stop > older.start:
                low_rank.basis = np.delete(low_rank.basis, older, axis=0)
            low_rank.trust = np.ones(len(low_rank.basis))


def evenly(length: int, most: int) -> list[int]:
    """At most so many indices, spread from the first to the last."""
    return [round(place) for place in np.linspace(0, length - 1, min(most, length))]


def _components(
    grid: Grid, plate: np.ndarray, views: list[View], settings: Settings, n_jobs: int | None
) -> tuple[np.ndarray, int]:
    """Pictures (k, 3, cells) whose amounts have unit variance, and the largest rank of a tile."""
    found, rank = [np.empty((0, 3, grid.cells), np.float32)], 1
    if len(views) < _LEAST_FRAMES or settings.rank == 1:
        return found[0], rank
    hidden = np.array([view.hidden for view in views])
    for view in views:
        if view.renewed is not None:  # A change of plate is no component.
            hidden |= grid.widen(view.renewed)
    frames = np.array([view.x for view in views])
    frames /= np.array([view.gain for view in views], np.float32)[:, None, None]
    # What an object hides is taken to be as usual.
    changes, most = frames - plate, _MOST_CHANGE * np.abs(plate[0]) + 5
    np.minimum(np.maximum(changes, -most, out=changes), most, out=changes)
    changes *= (~hidden[:, None]).astype(np.float32)
    for weights in _tiles(grid, settings.tiles):
        usable = np.flatnonzero((weights > 0.25) & grid.inside & (hidden.mean(axis=0) < 0.5))
        if len(usable) < _LEAST_FRAMES:
            continue
        at = np.random.default_rng(0).permutation(usable)[:_COLUMNS]
        scores = _scores(frames[:, 0][:, at], hidden[:, at], settings, n_jobs)
        pictures = scores.T @ changes.reshape(len(views), -1) / len(views)
        found.append(pictures.reshape(-1, 3, grid.cells) * weights)
        rank = max(rank, 1 + len(pictures))
    return np.concatenate(found), rank


def _scores(
    matrix: np.ndarray, hidden: np.ndarray, settings: Settings, n_jobs: int | None
) -> np.ndarray:
    """Uncorrelated columns of unit variance that span how the low-rank part varies in time."""
    rank = min(settings.rank or 1 + LEARNED, *matrix.shape)
    options: dict[str, Any] = {"max_rank": rank}
    if settings.method == "godec":
        options = {"rank": rank, "sparsity": settings.sparsity}
    elif settings.method == "auto" and settings.rank:
        options = {"rank": rank}
    # A frame that is wholly hidden would leave its row with nothing to fit.
    hidden = hidden & (hidden.mean(axis=1, keepdims=True) < 0.9)
    split = api.METHODS[settings.method](
        matrix, mask=hidden, tol=_TOL, max_iter=_MAX_ITER, n_jobs=n_jobs, warn=False, **options
    )
    scores = np.asarray(split.scores, np.float64)
    directions, spread, _ = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    directions = directions[:, spread > _LEAST_SPREAD * np.sqrt(matrix.size)][:, : rank - 1]
    return (directions * np.sqrt(len(matrix))).astype(np.float32)


def _tiles(grid: Grid, count: int) -> list[np.ndarray]:
    """Overlapping tents that sum to one everywhere, so that tiles meet without seams."""
    down, across = (
        np.maximum(1 - np.abs(np.linspace(0, count - 1, side) - np.arange(count)[:, None]), 0)
        for side in grid.shape
    )
    return [np.outer(a, b).astype(np.float32).reshape(-1) for a in down for b in across]
