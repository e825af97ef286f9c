"""What a solver hands back, in the tall orientation it worked in."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ranksplit.solvers.survey import Survey
from ranksplit.sweeps.block import Engine, Factors
from ranksplit.sweeps.finish import Cut, settle


@dataclass(frozen=True)
class Outcome:
    """L = P @ right, with P and S left in the blocks' state. `gram` is P'P times `unit` squared."""

    right: np.ndarray
    unit: float
    gram: np.ndarray
    observed: int
    outliers: int
    empty: tuple[np.ndarray, np.ndarray]
    corrupt: tuple[np.ndarray, np.ndarray]
    noise_level: float
    details: dict[str, Any] = field(default_factory=dict)


def conclude(
    engine: Engine,
    facts: Survey,
    factors: Factors,
    cut: Cut,
    noise_level: float,
    details: dict[str, Any],
    column_weights: np.ndarray | float = 1.0,
) -> Outcome:
    """Run the last sweep. A line is corrupt when most of its observed entries are outliers."""
    found = engine.run(settle, factors, cut, facts.unit)
    corrupt_columns = np.flatnonzero(2 * found["by_column"] > facts.observed_by_column)
    return Outcome(
        right=factors.right / column_weights if factors.rank else np.zeros((1, engine.shape[1])),
        unit=facts.unit,
        gram=found["gram"],
        observed=facts.observed,
        outliers=int(found["by_column"].sum()),
        empty=(facts.empty_rows, np.flatnonzero(facts.observed_by_column == 0)),
        corrupt=(np.concatenate(found["corrupt_rows"]), corrupt_columns),
        noise_level=noise_level / facts.unit,
        details=details,
    )
