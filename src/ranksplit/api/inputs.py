"""Whatever a user passes as X, checked and turned so that it is tall."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import array_api_compat
import numpy as np

from ranksplit.support.arrays import Array, beside, namespace, to_host
from ranksplit.support.errors import InputError
from ranksplit.support.frames import Labels, unwrap

Absent = Literal["zero", "unknown"] | None


@dataclass(frozen=True)
class Matrix:
    """The user's array, untouched, with what is needed to solve it and to dress the result.

    `kind` is "numpy", "stored" (on disk), "device" or "dask". `work` is the solve's dtype,
    and `given` the result's. When `flipped`, the solve runs on the transpose. `restore` turns a
    NumPy result back into the input's kind, where that was solved through NumPy.
    """

    values: Array
    mask: Array | None
    kind: str
    work: np.dtype
    given: Any
    precision: float
    flipped: bool
    labels: Labels | None = None
    masked: bool = False
    restore: Callable[[np.ndarray], Array] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return tuple(self.values.shape)

    @property
    def variables(self) -> int:
        """The axis of the tall matrix that holds the user's columns."""
        return 0 if self.flipped else 1

    def symmetric(self) -> Matrix:
        """Turn a square matrix by its content, so that X and X' are solved as the same problem."""
        if self.kind != "numpy" or self.shape[0] != self.shape[1]:
            return self
        row, column = (np.abs(np.nan_to_num(v)) for v in (self.values[0], self.values[:, 0]))
        return replace(self, flipped=bool(row.tolist() < column.tolist()))


def as_matrix(X: Any, mask: Any = None, absent: Absent = None) -> Matrix:
    """Check X. Nothing the size of X is allocated, unless X is not an array to begin with."""
    values, labels = unwrap(X)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
        values = _densified(values, absent)
    values, restore = _through_numpy(values)
    kind, masked = _kind(values), isinstance(values, np.ma.MaskedArray)
    hidden = np.ma.getmask(values) if masked else np.ma.nomask
    if kind == "numpy":
        values = _as_numbers(values)
    _check_shape(tuple(values.shape))
    work, given, precision = _dtypes(values)
    if mask is not None:
        mask = _checked_mask(mask, values, kind)
    if hidden is not np.ma.nomask:
        mask = hidden if mask is None else mask | hidden
    flipped = values.shape[0] < values.shape[1]
    return Matrix(values, mask, kind, work, given, precision, flipped, labels, masked, restore)


def _through_numpy(values: Any) -> tuple[Any, Callable[[np.ndarray], Array] | None]:
    """The thread engine is the fastest for a CPU tensor, and for a Dask array with no cluster."""
    if array_api_compat.is_torch_array(values):
        torch, values = sys.modules["torch"], values.detach()
        if values.device.type == "cpu" and values.dtype != torch.bfloat16:
            return values.numpy(force=True), torch.from_numpy
    if array_api_compat.is_dask_array(values) and not _has_cluster():
        return values, functools.partial(sys.modules["dask.array"].from_array, name=False)
    return values, None


def _has_cluster() -> bool:
    try:
        return bool(sys.modules["distributed"].get_client())
    except KeyError, ValueError:
        return False


def _kind(values: Any) -> str:
    if isinstance(values, np.memmap) or type(values).__module__.startswith("zarr"):
        return "stored"
    if array_api_compat.is_dask_array(values):
        return "dask" if _has_cluster() else "stored"
    on_device = array_api_compat.is_array_api_obj(values)
    return "device" if on_device and not isinstance(values, np.ndarray | np.generic) else "numpy"


def _as_numbers(values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
        return array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"X is not a rectangular array of numbers: {error}") from None


def _check_shape(shape: tuple[Any, ...]) -> None:
    if len(shape) != 2:
        remedy = (
            "X.reshape(len(X), -1) makes each picture a row"
            if len(shape) > 2
            else ("for a single series, use find_anomalies with period=")
        )
        raise InputError(
            f"X must be a matrix, with 2 dimensions, but its shape is {shape}; {remedy}."
        )
    if 0 in shape:
        raise InputError(f"X is empty: its shape is {shape}.")
    if not all(isinstance(size, int) for size in shape):
        raise InputError("X has chunks of unknown size; call X.compute_chunk_sizes() first.")


def _dtypes(values: Array) -> tuple[np.dtype, Any, float]:
    """The dtype to work in, the dtype to return (None: the same), and the input's precision."""
    dtype = values.dtype
    xp = np if isinstance(dtype, np.dtype) else namespace(values)
    if (dtype.kind in "biu") if xp is np else xp.isdtype(dtype, ("bool", "integral")):
        return np.dtype(float), None, 0.0
    if (xp is np and dtype.kind not in "fc") or not xp.isdtype(dtype, "numeric"):
        what = "text" if getattr(dtype, "kind", "") in "UST" else f"values of type {dtype}"
        raise InputError(f"X holds {what}, not numbers; convert it, or drop those columns.")
    limits = xp.finfo(dtype)
    work = np.dtype(np.float32 if limits.bits <= 32 else np.float64)
    if xp.isdtype(dtype, "complex floating"):
        work = np.result_type(work, np.complex64)
    return work, dtype.newbyteorder("=") if xp is np else dtype, float(limits.eps)


def _checked_mask(mask: Any, values: Array, kind: str) -> Array:
    if _kind(mask) == "numpy" or (kind != "device" and _kind(mask) == "device"):
        mask = to_host(mask)
    if tuple(mask.shape) != tuple(values.shape) or "bool" not in str(mask.dtype):
        raise InputError(
            f"mask must be a boolean array of X's shape {tuple(values.shape)}, True where an entry "
            f"is not observed; it is {mask.dtype} of shape {tuple(mask.shape)}."
        )
    return beside(mask, values) if kind == "device" and isinstance(mask, np.ndarray) else mask


def _densified(matrix: Any, absent: Absent) -> np.ndarray:
    from ranksplit.support.memory import require_memory

    if absent not in ("zero", "unknown"):
        raise InputError(
            "X is a scipy.sparse matrix: say whether its absent entries are zeros (absent='zero') "
            "or unknown (absent='unknown'). For ratings use complete, which stays sparse."
        )
    dtype = matrix.dtype if matrix.dtype.kind in "fc" else np.dtype(float)
    require_memory(
        2 * np.prod(matrix.shape, dtype=float) * dtype.itemsize, "Making X dense", "use complete"
    )
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    dense = np.full(matrix.shape, 0 if absent == "zero" else np.nan, dtype)
    dense[entries.coords] = entries.data
    return dense
