"""The one loop that runs every solver."""

import math
from collections.abc import Callable, Iterator
from typing import Protocol

from ranksplit.results.history import History, Status, Step
from ranksplit.solvers.outcome import Outcome

Callback = Callable[[Step], object]


class Solver(Protocol):
    """A method: `steps` iterates until it has converged, and `finish` may follow any step."""

    def steps(self) -> Iterator[tuple[Step, bool]]:
        """Yield each iteration's record, and whether it is the last."""

    def finish(self) -> Outcome:
        """Leave S and L's left factor with the blocks."""


def drive(solver: Solver, max_iter: int, callback: Callback | None) -> tuple[History, Status]:
    """Iterate until the solver converges, `max_iter` is reached or `callback` returns True."""
    steps: list[Step] = []
    status = Status.CONVERGED
    for step, converged in solver.steps():
        steps.append(step._replace(iteration=len(steps) + 1))
        if not math.isfinite(step.residual):
            raise FloatingPointError(
                f"Iteration {len(steps)} overflowed: the entries span too many orders of "
                "magnitude for this dtype. Use float64, or mark the extreme entries as NaN."
            )
        answer = callback(steps[-1]) if callback else None
        if converged:
            break
        if answer in (True,) or len(steps) >= max_iter:
            status = Status.MAX_ITER if len(steps) >= max_iter else Status.STOPPED
            break
    return History(steps), status
