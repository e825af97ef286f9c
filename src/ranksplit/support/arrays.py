"""Small helpers for code that runs on any array-API library."""

from typing import Any

import array_api_compat
import numpy as np
from array_api_compat import array_namespace

Array = Any
"""A NumPy, torch, CuPy, Dask or other array-API array."""

_NAMESPACES: dict[type, Any] = {}


def namespace(array: Array) -> Any:
    """The array-API functions for `array`. NumPy 2 is its own, with no wrapper in between."""
    # A plain table is quick, and unlike array-api-compat's own look-up torch can compile it.
    kind = type(array)
    if kind not in _NAMESPACES:
        _NAMESPACES[kind] = np if isinstance(array, np.ndarray) else array_namespace(array)
    return _NAMESPACES[kind]


def to_host(array: Array) -> np.ndarray:
    """A NumPy array with the same values, from whichever device holds them."""
    if type(array) is np.ndarray:
        return array
    if array_api_compat.is_torch_array(array):
        return array.numpy(force=True)
    if array_api_compat.is_cupy_array(array):
        return array.get()
    if isinstance(array, np.ndarray | np.generic) or not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    return np.from_dlpack(array, device="cpu")


def is_complex(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return array.dtype.kind == "c"
    return namespace(array).isdtype(array.dtype, "complex floating")


def adjoint(matrix: Array) -> Array:
    """The conjugate transpose; a view when the matrix is real."""
    return namespace(matrix).conj(matrix.mT) if is_complex(matrix) else matrix.mT


def double(array: Array) -> Array:
    """`array` in 64-bit precision."""
    xp = namespace(array)
    return xp.astype(array, xp.complex128 if is_complex(array) else xp.float64, copy=False)


def beside(values: np.ndarray, array: Array) -> Array:
    """Host `values` on the device of `array`."""
    if isinstance(array, np.ndarray) or array_api_compat.is_dask_array(array):
        return values
    return namespace(array).asarray(values, device=array_api_compat.device(array), copy=True)


def count_true(marks: Array, axis: int) -> Array:
    """How many are True along an axis."""
    if isinstance(marks, np.ndarray) and marks.shape[axis] < 2**16:
        # NumPy's own count widens every mark to 64 bits, which takes several times as long.
        return marks.view(np.uint8).sum(axis=axis, dtype=np.uint16).astype(np.intp)
    return namespace(marks).count_nonzero(marks, axis=axis)
