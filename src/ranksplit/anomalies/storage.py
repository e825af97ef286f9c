"""Nested tuples of arrays as the flat, named arrays of an archive."""

from collections.abc import Iterable
from typing import Any, get_args, get_type_hints

import numpy as np


def flatten(part: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays of a named tuple, and of those inside it, under dotted names."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in part._asdict().items():
        if isinstance(value, tuple):
            arrays |= flatten(value, f"{prefix}{name}.")
        elif value is not None:
            arrays[prefix + name] = np.asarray(value)
    return arrays


def rebuild[Part](kind: type[Part], arrays: dict[str, np.ndarray], prefix: str = "") -> Part:
    """The inverse of `flatten`. The classes come from `kind`'s annotations, never from the file."""
    fields: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        key, (inner, *optional) = prefix + name, get_args(hint) or (hint,)
        if optional and not any(stored.startswith(key) for stored in arrays):
            fields[name] = None
        else:
            fields[name] = arrays[key] if inner is np.ndarray else rebuild(inner, arrays, f"{key}.")
    return kind(**fields)


def plain_names(names: Iterable[Any]) -> list[str | int]:
    """Column names as JSON holds them."""
    return [int(name) if isinstance(name, int | np.integer) else str(name) for name in names]
