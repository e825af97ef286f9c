"""A decomposition as the plain fields and arrays of the saved format, and back."""

import dataclasses
from typing import Any

import numpy as np

from ranksplit.results.history import History, Status, Step
from ranksplit.results.parts import Parts
from ranksplit.support.arrays import to_host
from ranksplit.support.frames import Labels


def flatten(result: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """S is stored as the positions and values of its non-zero entries."""
    own = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    parts: Parts = own.pop("parts")
    arrays = {name: own.pop(name) for name in list(own) if isinstance(own[name], np.ndarray)}
    sparse = to_host(parts.sparse)
    positions = np.flatnonzero(sparse)
    arrays |= {
        "history": np.array(list(own.pop("history")), float),
        "left": to_host(parts.left),
        "right": to_host(parts.right),
        "to_scores": parts.to_scores,
        "to_components": parts.to_components,
        "sparse_positions": positions,
        "sparse_values": sparse.flat[positions],
        "pca_singular_values": parts.plain_values,
    }
    dtype = parts.dtype if isinstance(parts.dtype, np.dtype) else sparse.dtype
    labels = parts.labels and parts.labels.as_fields()
    return own | {"dtype": dtype.name, "masked": parts.masked, "labels": labels}, arrays


def rebuild(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The arguments of `Decomposition`."""
    shape, labels = tuple(fields.pop("shape")), fields.pop("labels")
    positions, values = arrays.pop("sparse_positions"), arrays.pop("sparse_values")

    def build_sparse() -> np.ndarray:
        sparse = np.zeros(shape, values.dtype)
        sparse.flat[positions] = values
        return sparse

    parts = Parts(
        left=arrays.pop("left"),
        right=arrays.pop("right"),
        to_scores=arrays.pop("to_scores"),
        to_components=arrays.pop("to_components"),
        gaps=(arrays["missing_rows"], arrays["missing_columns"]),
        build_sparse=build_sparse,
        build_plain_values=arrays.pop("pca_singular_values").copy,
        dtype=np.dtype(fields.pop("dtype")),
        labels=labels and Labels.from_fields(labels),
        masked=fields.pop("masked"),
    )
    steps = [Step(a, int(b), c, d, int(e)) for a, b, c, d, e in arrays.pop("history").tolist()]
    status = Status(fields.pop("status"))
    built = {"shape": shape, "parts": parts, "history": History(steps), "status": status}
    return fields | arrays | built
