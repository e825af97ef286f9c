"""The one saved format: a .npz of plain arrays with a JSON header. Nothing is ever pickled."""

import json
import zipfile
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike, output_file

FORMAT_VERSION = 1
_HEADER = "ranksplit_header"

# A file names its kind, never a class to import. Each class has `from_archive(fields, arrays)`.
_KINDS = {
    "decomposition": ("ranksplit.results.decomposition", "Decomposition"),
    "anomaly_model": ("ranksplit.anomalies", "AnomalyModel"),
    "completion": ("ranksplit.completion", "Completion"),
    "robust_pca": ("ranksplit.estimators", "RobustPCA"),
    "anomaly_detector": ("ranksplit.estimators", "AnomalyDetector"),
}


def save_archive(
    path: PathLike,
    kind: str,
    fields: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    *,
    overwrite: bool = False,
) -> None:
    """Write `fields` (anything JSON holds) and `arrays` to exactly `path`."""
    header = json.dumps({"version": FORMAT_VERSION, "kind": kind, "fields": fields})
    entries: dict[str, Any] = {_HEADER: np.frombuffer(header.encode(), np.uint8), **arrays}
    with output_file(path, overwrite=overwrite) as stage, stage.open("wb") as file:
        np.savez(file, allow_pickle=False, **entries)


def load(path: PathLike) -> Any:
    """Open a decomposition or a fitted model that was written by its `save` method."""
    try:
        with np.lib.npyio.NpzFile(path, allow_pickle=False) as file:  # type: ignore[arg-type]
            arrays = {name: file[name] for name in file.files}
        header = json.loads(arrays.pop(_HEADER).tobytes())
        if header["version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {header['version']}, and this ranksplit reads up to "
                f"{FORMAT_VERSION}; upgrade ranksplit."
            )
        module, name = _KINDS[header["kind"]]
        return getattr(import_module(module), name).from_archive(header["fields"], arrays)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} was not saved by ranksplit, or is damaged.") from error
