"""From a solver's outcome, in the tall orientation, to the user's `Decomposition`."""

import functools

import numpy as np

from ranksplit.api.inputs import Matrix
from ranksplit.api.placement import Resources, engine_for
from ranksplit.engines.base import BaseEngine
from ranksplit.results.decomposition import Decomposition
from ranksplit.results.history import History, Status
from ranksplit.results.parts import Parts
from ranksplit.solvers.outcome import Outcome
from ranksplit.solvers.subspace import leading_values
from ranksplit.solvers.survey import survey
from ranksplit.support import linalg
from ranksplit.support.arrays import Array, adjoint

_PLAIN_VALUES = 20


def assemble(
    method: str,
    matrix: Matrix,
    engine: BaseEngine,
    resources: Resources,
    outcome: Outcome,
    history: History,
    status: Status,
) -> Decomposition:
    values, long_mix, short_mix = _singular_form(outcome)
    long, short = engine.collect("projection"), engine.place(outcome.right)
    flip = slice(None, None, -1 if matrix.flipped else 1)
    if matrix.flipped:
        factors = (short.T, long.T, short_mix.T * values, long_mix.T)
    else:
        factors = (long, short, long_mix * values, short_mix)
    missing, corrupt = outcome.empty[flip], outcome.corrupt[flip]
    parts = Parts(
        *factors,
        gaps=(missing[0], missing[1]),
        build_sparse=functools.partial(_sparse, engine, matrix.flipped),
        build_plain_values=functools.partial(_plain_values, matrix, resources),
        multiply=engine.product,
        dtype=matrix.given,
        labels=matrix.labels,
        masked=matrix.masked,
        restore=matrix.restore,
    )
    return Decomposition(
        method=method,
        shape=matrix.shape,
        singular_values=values,
        noise_level=outcome.noise_level,
        n_observed=outcome.observed,
        n_outliers=outcome.outliers,
        status=status,
        history=history,
        missing_rows=missing[0],
        missing_columns=missing[1],
        corrupt_rows=corrupt[0],
        corrupt_columns=corrupt[1],
        details=outcome.details,
        parts=parts,
    )


def _singular_form(outcome: Outcome) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """s, A and B such that P @ right = (P @ A) diag(s) (B @ right) is an SVD, with fixed signs."""
    eps = float(np.finfo(float).eps)
    left_mix = linalg.orthonormal_mix(outcome.gram, eps)
    core = adjoint(left_mix) @ outcome.gram
    turn, values, right = linalg.wide_svd(core @ outcome.right)
    largest = right[np.arange(len(right)), np.abs(right).argmax(axis=1)]
    turn = turn * np.sign(largest)
    right_mix = (adjoint(turn) @ core) / values[:, None]
    return values / outcome.unit, left_mix @ turn * outcome.unit, right_mix


def _sparse(engine: BaseEngine, flipped: bool) -> Array:
    sparse = engine.collect("dense")
    return sparse.T if flipped else sparse


def _plain_values(matrix: Matrix, resources: Resources) -> np.ndarray:
    with engine_for(matrix, resources, pack=False) as engine:
        unit = survey(engine).unit
        count = min(_PLAIN_VALUES, *matrix.shape)
        return leading_values(engine, count, np.random.default_rng(0)) / unit
