"""What all jobs share: the hooks they take and the summary they write."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import ranksplit
from ranksplit.support.files import SUMMARY

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the steps done and their total (None when it is not known)."""

type Reporter[Run] = Callable[[Run, Path], None]
"""Called with a job's result and its unfinished output folder, to add the report."""


def no_progress(stage: str, done: int, total: int | None) -> None:
    """The default progress hook: the library never prints."""


def write_summary(folder: Path, command: str, summary: Mapping[str, Any]) -> None:
    """Write summary.json as strict JSON, in which NaN and infinity become null."""
    record = _plain({"command": command, "version": ranksplit.__version__, **summary})
    text = json.dumps(record, indent=2, ensure_ascii=False, default=str)
    (folder / SUMMARY).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
