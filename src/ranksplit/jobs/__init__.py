"""Whole jobs from files to files. Each command is a thin call to one of these."""

from importlib import import_module
from typing import Any

__all__ = [
    "run_demo",
    "run_images",
    "run_matrix",
    "run_ratings",
    "run_selftest",
    "run_table",
    "run_video",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ranksplit.jobs' has no attribute {name!r}")
    return getattr(import_module(f"ranksplit.jobs.{name.removeprefix('run_')}"), name)
