"""Robust PCA: split data into a low-rank part (what is normal) and a sparse part (what is not)."""

from importlib import import_module
from typing import Any

from ranksplit.support.errors import ConvergenceWarning, InputError

__version__ = "0.1.0"

# Names load on first use, so that `ranksplit --help` does not wait for Numba or scikit-learn.
_HOMES = {
    "decompose": "api",
    "pcp": "api",
    "godec": "api",
    "Decomposition": "results.decomposition",
    "load": "support.archive",
    "find_anomalies": "anomalies",
    "AnomalyModel": "anomalies",
    "restore": "imaging.restoration",
    "Restoration": "imaging.restoration",
    "complete": "completion",
    "complete_ratings": "completion",
    "BackgroundSubtractor": "video",
    "RobustPCA": "estimators",
    "AnomalyDetector": "estimators",
}
_MODULES = ("datasets", "metrics", "jobs", "nn")

__all__ = ["ConvergenceWarning", "InputError", "datasets", "metrics"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"ranksplit.{name}")
    if name in _HOMES:
        return getattr(import_module(f"ranksplit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'ranksplit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
