"""Completion of sparse ratings: leave out fake groups, tune on a split, then fit everything."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from ranksplit.completion.estimates import Fit, Product
from ranksplit.completion.fakes import find_fake_groups
from ranksplit.completion.priors import pattern_features
from ranksplit.completion.scale import Scale, root_mean_square
from ranksplit.completion.tastes import CUTOFF, Ratings, Side, TasteModel
from ranksplit.completion.tuning import Entries, Search

_TELLING_SHARE = 0.05  # With less than this held out, the tuned model needs only a few more sweeps.
_FARTHEST = 1e4  # Spreads; a wilder value would overflow float32 when it is squared twice.
_SUSPECT_STARS = 3.0  # Deviations. A bounded scale leaves no room for the usual cutoff.
_LEAST_NOISE = 1e-3  # Spreads; on exact data, smaller errors are the fit's own.


def fit_ratings(observed: sp.csr_array, search: Search) -> Fit:
    """Fit the stored entries of `observed`, which are finite and in canonical order."""
    scale = Scale.of(observed.data)
    groups = find_fake_groups(observed, scale, search.workers)
    per_user = np.diff(observed.indptr)
    fake = np.zeros(len(per_user), bool)
    for group in groups:
        fake[group.users] = True

    users = np.flatnonzero((per_user > 0) & ~fake)
    honest = observed[users] if len(users) < len(per_user) else observed
    items = np.flatnonzero(np.bincount(honest.indices))
    user_slots, item_slots = map(_slots, (users, items), observed.shape, strict=True)
    # Where most ratings are one end of the scale, all others are far from their predictions, and
    # distrusting them would bias the fit. Values off the scale are then only brought onto it.
    lopsided = scale.levels > 0 and scale.centre in (scale.low, scale.high)
    reach = _FARTHEST * scale.spread
    low, high = (
        (scale.low, scale.high) if lopsided else (scale.centre - reach, scale.centre + reach)
    )
    values = (honest.data.clip(low, high) - scale.centre) / scale.spread
    parts = (values.astype(np.float32), item_slots[honest.indices], honest.indptr)
    ratings = Ratings(sp.csr_array(parts, (len(users), len(items))), robust=not lopsided)
    del honest, values, parts
    model, errors = _fit(ratings, search)

    estimate = Product(
        _with_newcomer(model.users, ratings.by_user),
        _with_newcomer(model.items, ratings.by_item),
        user_slots,
        item_slots,
        offset=np.array(scale.centre),
        unit=np.array(scale.spread),
        bounds=np.array([scale.low, scale.high] if scale.levels else [-np.inf, np.inf]),
    )
    noise = scale.spread * np.sqrt(model.noise)
    rows = np.arange(len(per_user), dtype=np.int32).repeat(per_user)
    scores = np.abs(estimate.at(rows, observed.indices) - observed.data)
    scores /= max(noise, _LEAST_NOISE * scale.spread)
    choices = {
        "model": "ratings",
        "rank": model.rank,
        "regularisation": round(model.strength, 3),
        "noise_level": float(noise),
        "validation_rmse": scale.spread * root_mean_square(errors),
        "robust_loss": not lopsided,
        "scale": [scale.low, scale.high] if scale.levels else None,
    }
    return Fit(estimate, scores, _SUSPECT_STARS if scale.levels else CUTOFF, choices, groups)


def _fit(ratings: Ratings, search: Search) -> tuple[TasteModel, np.ndarray]:
    """The final model, and the validation errors (none if there were too few ratings to split)."""
    everything, chosen = ratings.by_user, search.hold_out(ratings.by_user.nnz)
    preparations: list[Any] = [
        partial(pattern_features, everything, search.seed),
        partial(ratings.without, chosen),
    ]
    features, train = search.workers.map(lambda prepare: prepare(), preparations)

    def start(data: Ratings, rank: int) -> TasteModel:
        return TasteModel(data, rank, search.workers, search.seed, features)

    def entries(positions: np.ndarray) -> Entries:
        rows = everything.indptr.searchsorted(positions, "right") - 1
        return Entries(rows, everything.indices[positions], everything.data[positions])

    if not len(chosen):
        model = start(ratings, search.first_rank())
        search.settle(model, ratings, entries(np.arange(everything.nnz)))
        return model, np.empty(0)

    held = entries(chosen)
    model, errors = search.tune(partial(start, train), train, held, most=min(everything.shape))
    rank, strength = model.rank, model.strength
    if len(chosen) >= _TELLING_SHARE * everything.nnz:
        # Weak factors that faded without the held-out ratings come back only from a fresh start.
        model = start(ratings, search.first_rank(2 * rank))
        model.strength = strength
    search.settle(model, ratings, held)
    model.truncate(min(rank, model.rank))
    return model, errors


def _slots(known: np.ndarray, count: int) -> np.ndarray:
    slots = np.full(count + 1, -1, np.int32)
    slots[known] = np.arange(len(known))
    return slots


def _with_newcomer(side: Side, ratings: sp.csr_array) -> np.ndarray:
    """The side's means, and one more row: the average of its less active half."""
    counts = np.diff(ratings.indptr)
    return np.vstack([side.mean, side.mean[counts <= np.median(counts)].mean(axis=0)])
