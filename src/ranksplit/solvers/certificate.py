"""How far a PCP solution can be from the optimum."""

import numpy as np

from ranksplit.kernels.rules import Threshold
from ranksplit.solvers.subspace import Subspace
from ranksplit.sweeps.block import Engine, Factors
from ranksplit.sweeps.iteration import Probe, look_at_kept, objectives

_EXACT_UP_TO = 400  # Up to this short side, Y's whole Gram matrix costs about one iteration.
_STEPS = 2


def duality_gap(
    engine: Engine,
    factors: Factors,
    values: np.ndarray,
    threshold: Threshold,
    lam: float,
    rng: np.random.Generator,
) -> float:
    """(primal - dual) / primal, for the feasible pair (L, X - L) and the multiplier Y.

    The dual problem is to maximise <X, Y> over ||Y||_2 <= 1 and |Y_ij| <= lam. Y = mu C meets the
    second bound by construction, and is divided by its norm to meet the first. On a large matrix
    that norm comes from subspace steps that start at L's row space, where Y's largest values lie.
    """
    mu, n = lam / threshold.level, engine.shape[1]
    found = engine.run(objectives, factors, threshold)
    if n <= _EXACT_UP_TO:
        gram = engine.run(look_at_kept, threshold, Probe())["gram"]
        norm = np.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0))
    else:
        subspace = Subspace(engine, rng)
        subspace.basis = factors.right
        for _ in range(_STEPS):
            probe = subspace.probe(factors.rank + 10)._replace(keep=False)
            norm = subspace.update(engine.run(look_at_kept, threshold, probe)).values.max(initial=0)
    primal = values.sum() + lam * found["mass"]
    dual = mu * found["inner"] / max(1.0, mu * norm)
    return max(0.0, float((primal - dual) / primal)) if primal > 0 else 0.0
