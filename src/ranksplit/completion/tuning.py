"""The one loop that fits a model, and chooses its rank and regularisation on held-out entries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from ranksplit.results.history import Step
from ranksplit.support.threads import Workers

_FIRST_RANK, _MOST_RANK = 16, 64
_STRENGTHS = (
    1.3,
    1 / 1.3,
)  # Factors on the learnt priors' precision, tried in turn and compounded.
_MOST_STRENGTH_STEPS = 3
_HELD_SHARE, _MOST_HELD, _FEWEST_HELD = 0.1, 100_000, 100
_LEAST_GAIN = 1e-3  # A larger model must lower the squared error by this share.
_RESOLUTION = 1e-6  # Errors below this, in standardised units, count as none.


class Model(Protocol):
    """What `tune` needs of a model."""

    strength: float
    noise: Any

    @property
    def rank(self) -> int: ...
    def copy(self) -> Self: ...
    def step(self, data: Any) -> None: ...
    def truncate(self, rank: int) -> None: ...
    def terms(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Each entry's offset and then each factor's contribution, largest factor first."""


@dataclass(frozen=True)
class Entries:
    """Some entries of a matrix."""

    rows: np.ndarray
    cols: np.ndarray
    values: np.ndarray

    def __getitem__(self, which: np.ndarray) -> Entries:
        return Entries(self.rows[which], self.cols[which], self.values[which])


@dataclass
class Search:
    """The caller's settings for one completion, and the count of its sweeps."""

    workers: Workers
    seed: int
    rank: int | None
    max_rank: int | None
    tol: float
    max_iter: int
    callback: Callable[[Step], object] | None
    n_iter: int = 0
    converged: bool = True
    stopped: bool = False

    def first_rank(self, guess: int | None = None) -> int:
        """The rank to start from, with room above a `guess`; the priors then prune it."""
        roomy = _FIRST_RANK if guess is None else max(_FIRST_RANK // 2, guess + guess // 2)
        return self.rank or min(roomy, self.max_rank or roomy)

    def step(self, model: Model, data: Any) -> None:
        model.step(data)
        self.n_iter += 1
        residual = float(np.sqrt(np.mean(model.noise)))
        step = Step(residual, model.rank, np.nan, np.nan, self.n_iter)
        if self.callback and not self.stopped:
            self.stopped = self.callback(step) in (True,)

    def hold_out(self, count: int) -> np.ndarray:
        """Sorted positions of the entries to validate on; none if there are too few to judge by."""
        size = min(int(_HELD_SHARE * count), _MOST_HELD)
        size = size if size >= _FEWEST_HELD else 0
        return np.sort(np.random.default_rng(self.seed).choice(count, size, replace=False))

    def settle(self, model: Model, data: Any, probe: Entries) -> np.ndarray:
        """Sweep until predictions move by under `tol` of their error. Returns those errors."""
        before = None
        for _ in range(self.max_iter):
            self.step(model, data)
            errors = probe.values - model.terms(probe.rows, probe.cols).sum(axis=1)
            self.converged = before is not None and bool(
                _size(errors - before) <= self.tol * _size(errors) + _RESOLUTION
            )
            if self.converged or self.stopped:
                break
            before = errors
        return errors

    def tune[M: Model](
        self,
        start: Callable[[int], M],
        train: Any,
        held: Entries,
        most: int,
        guess: int | None = None,
    ) -> tuple[M, np.ndarray]:
        """The best model of rank up to `most`, and its errors on `held`."""
        most = min(most, self.rank or self.max_rank or _MOST_RANK)
        size = min(most, self.first_rank(guess))
        model = start(size)
        errors = self.settle(model, train, held)
        if self.rank is None:
            while not self.stopped and size < most and self._needed(model, held) > 0.75 * size:
                size = min(2 * size, most)
                larger = start(size)
                fewer = self.settle(larger, train, held)
                if gain(errors, fewer)[0] < _LEAST_GAIN:
                    break
                model, errors = larger, fewer
            if guess and guess < self._needed(model, held):
                smaller = start(guess)
                loss, doubt = gain(more := self.settle(smaller, train, held), errors)
                if loss < _LEAST_GAIN + 2 * doubt:
                    model, errors = smaller, more
        first_strength = model.strength
        for factor in () if self.stopped or _size(errors) < _RESOLUTION else _STRENGTHS:
            for _ in range(_MOST_STRENGTH_STEPS):
                trial = model.copy()
                trial.strength *= factor
                self.step(trial, train)  # The first sweep only changes the priors.
                fewer = self.settle(trial, train, held)
                better, doubt = gain(errors, fewer)
                if better <= doubt + _LEAST_GAIN / 10:
                    break
                model, errors = trial, fewer
            if model.strength != first_strength:
                break
        if self.rank is None:
            model.truncate(self._needed(model, held))
        return model, errors

    def _needed(self, model: Model, held: Entries) -> int:
        """The rank beyond which factors clearly do not help."""
        errors = held.values - model.terms(held.rows, held.cols).T.cumsum(axis=0)
        for rank in range(model.rank, 0, -1):
            better, doubt = gain(errors[rank - 1], errors[-1])
            if max(better, 0) + 2 * doubt > _LEAST_GAIN:
                return rank
        return 0


def _size(errors: np.ndarray) -> float:
    """A typical error, which corrupt entries among them do not move."""
    place = int(0.7 * (len(errors) - 1))
    return float(np.partition(np.abs(errors), place)[place])


def gain(old: np.ndarray, new: np.ndarray, bound: float = 5) -> tuple[float, float]:
    """The share by which `new` lowers the loss, and its standard error.

    The loss is nearly quadratic for ordinary errors, and levels off at `bound` times those.
    """
    cap = (bound * _size(old)) ** 2 + _RESOLUTION**2
    before, after = (1 - cap / (cap + errors.astype(float) ** 2) for errors in (old, new))
    change = (before - after) / (before.mean() + _RESOLUTION)
    return change.mean(), change.std() / np.sqrt(len(change))
