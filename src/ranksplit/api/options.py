"""Checks of the keywords, with messages that name the keyword and the way out."""

import math
import numbers
from typing import Any

import numpy as np

from ranksplit.support.errors import InputError


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, *, above: float = 0.0, or_equal: bool = False) -> float | None:
    """A finite number above a bound, or None."""
    if value is None:
        return None
    real = isinstance(value, numbers.Real) and math.isfinite(value)
    if not real or value < above or (value == above and not or_equal):
        bound = f"of at least {above:g}" if or_equal else f"above {above:g}"
        raise InputError(f"{name} must be a number {bound}, not {value!r}.")
    return float(value)


def tolerance(value: Any, default: float) -> float:
    checked = number("tol", value, or_equal=True)
    return default if checked is None else checked


def rank(value: Any, shape: tuple[int, int]) -> int | None:
    if value is not None and whole("rank", value, 0) > min(shape):
        raise InputError(
            f"rank {value} is above the size of a {shape[0]} x {shape[1]} matrix; "
            f"it can be at most {min(shape)}."
        )
    return None if value is None else int(value)


def max_rank(value: Any, shape: tuple[int, int]) -> int:
    return min(shape) if value is None else min(whole("max_rank", value, 1), *shape)


def sparsity(value: Any, shape: tuple[int, int]) -> int | float | None:
    """A count of entries (int), a share of them (float), or None."""
    entries = shape[0] * shape[1]
    if value is None:
        return None
    if isinstance(value, numbers.Integral) and 0 <= int(value) <= entries:
        return int(value)
    if isinstance(value, numbers.Real) and 0 <= float(value) < 1:
        return float(value)
    raise InputError(
        f"sparsity must be a share (a float from 0 to under 1) or a count (an int up to "
        f"{entries}), not {value!r}."
    )


def generator(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except TypeError, ValueError:
        raise InputError(
            f"random_state must be a whole number, a Generator or None, not {random_state!r}."
        ) from None
