"""How a solve went."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np


class Status(StrEnum):
    """Why a solve ended."""

    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    STOPPED = "stopped"


class Step(NamedTuple):
    """One iteration, as the history keeps it and a callback receives it.

    `residual` is X - L - S relative to the clean part of the data, and `objective` is the
    method's own, both as docs/methods.md defines them.
    """

    residual: float
    rank: int
    outlier_share: float
    objective: float
    iteration: int = 0


class History(Sequence[Step]):
    """The steps of a solve. `history.rank` and `history["rank"]` give one field as an array."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = list(steps)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return np.array([getattr(step, key) for step in self._steps])
        return self._steps[key]

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in Step._fields:
            raise AttributeError(f"A history has {', '.join(Step._fields)}; not {name!r}.")
        return self[name]

    def __repr__(self) -> str:
        return f"History({len(self)} steps of {', '.join(Step._fields)})"
