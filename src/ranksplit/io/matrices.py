"""Matrix files: reading one, and writing a result in the same format."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ranksplit.support import disk
from ranksplit.support.arrays import Array, to_host
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike

if TYPE_CHECKING:
    from ranksplit.io.tables import ReadOptions

_DAMAGED = (ValueError, EOFError, OSError, IndexError, TypeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class MatrixFile:
    """A file's matrix, and `write(path, array)`, which stores another in the same way.

    A .npy file is memory-mapped and a Zarr array is opened, not read. `notes` say what was
    skipped, and `choices` how the file was read.
    """

    values: Array
    suffix: str
    write: Callable[[Path, Array], None]
    notes: list[str] = field(default_factory=list)
    choices: dict[str, Any] = field(default_factory=dict)


def read_matrix(
    path: PathLike, key: str | None = None, reading: "ReadOptions | None" = None
) -> MatrixFile:
    """Open .npy, .npz, .mat, a Zarr folder, or any table. `key` picks one of several arrays."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    suffix = ".zarr" if path.is_dir() else path.suffix.lower()
    if suffix not in _READERS:
        return _table(path, reading)
    try:
        found = _READERS[suffix](path, key)
    except InputError, PermissionError:
        raise
    except _DAMAGED as error:
        raise InputError(f"{path} is not a readable {suffix} file of numbers ({error}).") from None
    if len(found.values.shape) != 2:
        raise InputError(
            f"{path} must hold a matrix, with 2 dimensions, not shape {found.values.shape}."
        )
    return found


def _npy(path: Path, key: str | None) -> MatrixFile:
    def write(target: Path, array: Array) -> None:
        dtype = to_host(array[:1, :1]).dtype
        stored = np.lib.format.open_memmap(target, "w+", dtype, tuple(array.shape))
        with target.open("r+b") as file:
            disk.reserve(file, target.stat().st_size)
        disk.copy_by_slabs(array, stored)

    return MatrixFile(np.lib.format.open_memmap(path, "r"), ".npy", write)


def _npz(path: Path, key: str | None) -> MatrixFile:
    with np.lib.npyio.NpzFile(path, allow_pickle=False) as file:  # type: ignore[arg-type]
        if key is None and {"format", "data", "shape"} <= set(file.files):
            import scipy.sparse

            name, values = "X", scipy.sparse.load_npz(path)
        else:
            name, values = _choose(path, file, key)

    def write(target: Path, array: Array) -> None:
        np.savez(target, **{name: to_host(array)})  # type: ignore[arg-type]

    return MatrixFile(values, ".npz", write, choices={"key": name})


def _mat(path: Path, key: str | None) -> MatrixFile:
    import scipy.io

    try:
        contents = scipy.io.loadmat(path)
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file; save it again with the -v7 flag.") from None
    except scipy.io.matlab.MatReadError as error:
        raise ValueError(error) from None
    name, values = _choose(path, {k: v for k, v in contents.items() if not k.startswith("__")}, key)

    def write(target: Path, array: Array) -> None:
        scipy.io.savemat(target, {name: to_host(array)})

    return MatrixFile(values, ".mat", write, choices={"key": name})


def _zarr(path: Path, key: str | None) -> MatrixFile:
    import zarr

    if not any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        raise InputError(
            f"{path} is a folder, and not a Zarr array; for pictures use `ranksplit images`."
        )
    source = zarr.open(path, mode="r")
    if isinstance(source, zarr.Group):
        source = _choose(path, dict(source.arrays()), key)[1]

    def write(target: Path, array: Array) -> None:
        dtype = to_host(array[:1, :1]).dtype
        stored = zarr.create_array(target, shape=source.shape, dtype=dtype, chunks=source.chunks)
        disk.copy_by_slabs(array, stored)

    return MatrixFile(source, ".zarr", write)


def _table(path: Path, reading: "ReadOptions | None") -> MatrixFile:
    from ranksplit.io.tables import read_table, write_like

    table = read_table(path, reading, strict=True)
    choices = {"dialect": asdict(table.dialect), "columns": [c.name for c in table.measures()]}

    def write(target: Path, array: Array) -> None:
        write_like(target, table, to_host(array))

    return MatrixFile(table.matrix(), table.suffix, write, list(table.notes), choices)


def _choose(path: Path, arrays: Mapping[str, Any], key: str | None) -> tuple[str, Any]:
    """The array called `key`, or else the file's only matrix."""
    if key is not None and key not in arrays:
        raise InputError(f"{path} has no array called {key!r}; it has {', '.join(arrays)}.")
    found = {name: arrays[name] for name in (list(arrays) if key is None else [key])}
    if len(found) > 1:
        # MATLAB stores scalars and vectors with two dimensions as well.
        found = {k: v for k, v in found.items() if len(v.shape) == 2 and min(v.shape) > 1}
    if len(found) != 1:
        problem = "several matrices" if found else "no matrix"
        raise InputError(
            f"{path} holds {problem}; choose one of {', '.join(found or arrays)} with --key."
        )
    return found.popitem()


_READERS = {".npy": _npy, ".npz": _npz, ".mat": _mat, ".zarr": _zarr}
