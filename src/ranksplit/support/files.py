"""Output that appears whole or not at all, and never replaces a file unasked."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ranksplit.support.errors import InputError

PathLike = str | Path
SUMMARY = "summary.json"
REPORT = "report.html"


@contextmanager
def output_folder(
    folder: PathLike,
    names: Iterable[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[PathLike] = (),
) -> Iterator[Path]:
    """Yield a hidden folder to write into, whose contents move to `folder` on success.

    `names` are the files and folders the job will write, besides the summary and the report; a
    clash is refused before any work is done. `inputs` are not replaced even with `overwrite`.
    """
    with _staging(Path(folder), [*names, SUMMARY, REPORT], overwrite, list(inputs)) as stage:
        yield stage


@contextmanager
def output_file(
    path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Yield a temporary path to write to, which becomes `path` on success."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name.")
    with _staging(path.parent, [path.name], overwrite, list(inputs)) as stage:
        yield stage / path.name


def unused_name(stem: str) -> Path:
    """`stem`, or `stem-2`, `stem-3`, ... if that is taken."""
    path, number = Path(stem), 1
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}")
    return path


@contextmanager
def _staging(
    folder: Path, names: list[str], overwrite: bool, inputs: list[PathLike]
) -> Iterator[Path]:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write into {folder}: {nearest} is a file.")
    _refuse_clashes(folder, names, overwrite, inputs)
    # Staged on the same file system as the target, so that each move is a rename.
    with tempfile.TemporaryDirectory(prefix=".ranksplit-unfinished-", dir=nearest) as stage:
        yield Path(stage)
        # The summary moves last: its presence marks a finished job.
        made = sorted(Path(stage).iterdir(), key=lambda path: path.name == SUMMARY)
        _refuse_clashes(folder, [path.name for path in made], overwrite, inputs)
        folder.mkdir(parents=True, exist_ok=True)
        for path in made:
            target = folder / path.name
            if target.is_dir() and not target.is_symlink():
                shutil.rmtree(target)
            elif path.is_dir():
                target.unlink(missing_ok=True)
            path.replace(target)


def _refuse_clashes(
    folder: Path, names: list[str], overwrite: bool, inputs: list[PathLike]
) -> None:
    for target in (folder / name for name in names):
        if not target.exists():
            continue
        if any(Path(source).resolve().is_relative_to(target.resolve()) for source in inputs):
            raise InputError(f"Writing {target} would replace the input; choose another output.")
        if not overwrite:
            raise InputError(
                f"{target} exists already; choose another output, or replace it with --overwrite "
                "(overwrite=True in Python)."
            )
