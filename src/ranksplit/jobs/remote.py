"""Putting a file's matrix on a GPU or a cluster, for the jobs that offer it."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ranksplit.support.arrays import Array
from ranksplit.support.errors import InputError

_CHUNK_BYTES = 128 << 20


@contextmanager
def placed(values: Array, device: str | None, scheduler: str | None) -> Iterator[Array]:
    """Yield the matrix on the `device` or the `scheduler`'s cluster, or else as it is."""
    if device not in (None, "cpu") and scheduler:
        raise InputError("Give --device or --scheduler, not both.")
    if (scheduler or device not in (None, "cpu")) and hasattr(values, "tocoo"):
        raise InputError("A sparse matrix cannot go to --device or --scheduler; save it dense.")
    if scheduler:
        with _client(scheduler):
            yield _on_cluster(values)
    else:
        yield values if device in (None, "cpu") else _on_device(values, str(device))


def _on_device(values: Array, device: str) -> Array:
    kind, _, number = device.partition(":")
    if kind != "cuda" or not (number or "0").isdigit():
        raise InputError(f"--device must be cpu, cuda or cuda:N, not {device!r}.")
    index, libraries = (
        int(number or 0),
        [n for n in ("torch", "cupy") if importlib.util.find_spec(n)],
    )
    if "torch" in libraries:
        import torch

        if index < torch.cuda.device_count():
            return torch.tensor(_native(values), device=device)
    if "cupy" in libraries:
        import cupy

        if cupy.cuda.is_available() and index < cupy.cuda.runtime.getDeviceCount():
            with cupy.cuda.Device(index):
                return cupy.asarray(_native(values))
    cause = (
        f"{' and '.join(libraries)} found no such GPU"
        if libraries
        else "neither torch nor CuPy is installed"
    )
    raise InputError(
        f"--device {device} needs a CUDA GPU, but {cause}. Leave it out to use the CPU."
    )


def _native(values: Array) -> np.ndarray:
    """Numbers in a form that a GPU takes: the machine's byte order, and at most 64 bits each."""
    array = np.asarray(values)
    if array.dtype.kind not in "biufc" or array.real.itemsize > 8:
        raise InputError(f"A GPU cannot hold values of type {array.dtype}; leave out --device.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _client(address: str) -> Any:
    if not importlib.util.find_spec("distributed"):
        raise InputError("--scheduler needs Dask: install ranksplit with its [dask] extra.")
    from distributed import Client

    try:
        return Client(address, timeout=10)
    except OSError, ValueError:
        raise InputError(f"No Dask scheduler answers at {address}.") from None


def _on_cluster(values: Array) -> Array:
    """Workers read a .npy file or a Zarr array themselves, so they must see the same path."""
    import dask.array as da

    long = int(np.argmax(values.shape))
    chunks = da.core.normalize_chunks(
        {long: "auto", 1 - long: -1}, values.shape, _CHUNK_BYTES, values.dtype
    )
    if isinstance(values, np.memmap):
        path = Path(str(values.filename)).resolve()
        return da.map_blocks(_read_block, path, chunks=chunks, meta=np.empty((0, 0), values.dtype))
    return da.from_array(values, chunks=chunks, name=False)


def _read_block(path: Path, block_info: Any = None) -> np.ndarray:
    where = tuple(slice(*ends) for ends in block_info[None]["array-location"])
    return np.array(np.lib.format.open_memmap(path, "r")[where])
