"""A job's output folder together with its model file, and the outputs of the run before."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranksplit.jobs.common import write_summary
from ranksplit.support.errors import InputError
from ranksplit.support.files import REPORT, SUMMARY, PathLike, output_file, output_folder


@dataclass(frozen=True)
class Stage:
    """Where a job writes until it has finished. `model` is None unless one is to be saved."""

    command: str
    folder: Path
    model: Path | None

    def write_summary(self, summary: dict[str, Any]) -> None:
        """Write summary.json, with the names of the files written so far."""
        files = sorted(path.name for path in self.folder.iterdir())
        write_summary(self.folder, self.command, {**summary, "files": files})


@contextmanager
def staged(
    command: str,
    output: PathLike,
    names: Sequence[str],
    *,
    optional: Sequence[str] = (),
    save_model: PathLike | None = None,
    overwrite: bool,
    inputs: Sequence[PathLike],
) -> Iterator[Stage]:
    """`output_folder` for `names`, and `output_file` for the model if there is one.

    `optional` are files that only some runs write. One that the replaced run wrote and this one
    does not is removed, or it would pass for a result of this one.
    """
    ours = [Path(output, name).resolve() for name in ("", *names, SUMMARY, REPORT)]
    if save_model is not None and Path(save_model).resolve() in ours:
        raise InputError(f"{save_model} is one of the outputs; give --save-model another name.")
    earlier = _earlier_files(command, output) if overwrite else []
    with ExitStack() as stack:
        model = None
        if save_model is not None:
            model = stack.enter_context(output_file(save_model, overwrite=overwrite, inputs=inputs))
        folder = stack.enter_context(
            output_folder(output, names, overwrite=overwrite, inputs=inputs)
        )
        yield Stage(command, folder, model)
        stale = [name for name in optional if name in earlier and not (folder / name).exists()]
    spared = [Path(path).resolve() for path in (*inputs, save_model) if path is not None]
    for path in (Path(output, name) for name in stale):
        if any(used.is_relative_to(path.resolve()) for used in spared):
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _earlier_files(command: str, output: PathLike) -> list[str]:
    """What this command last wrote into the folder, by its summary. Anything else is the user's."""
    try:
        summary = json.loads(Path(output, SUMMARY).read_bytes())
        return list(summary["files"]) if summary["command"] == command else []
    except OSError, ValueError, KeyError, TypeError:
        return []
