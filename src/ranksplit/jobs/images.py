"""Restoring a folder of pictures of one thing."""

import itertools
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ranksplit.imaging.pixels import split_alpha
from ranksplit.imaging.restoration import Restoration, restore
from ranksplit.io.images import FORMATS, list_images, write_image, write_mask, write_stills
from ranksplit.io.tables import write_csv
from ranksplit.jobs.common import Progress, Reporter, no_progress
from ranksplit.jobs.image_inputs import (
    Files,
    converted,
    for_each,
    in_one_layout,
    known_damage,
    page_names,
    read_files,
)
from ranksplit.jobs.staging import staged
from ranksplit.support.files import PathLike

RESTORED, DAMAGE, SCORES = "restored", "damage", "scores.csv"
_COMPOSITES = ("composite.png", "composite.jpg", "composite.tif")
_PREVIEW_SIDE = 400  # Pixels: a little more than a column of the report.


@dataclass(frozen=True)
class ImagesRun:
    """A finished job. `names`, `previews` and the restoration's arrays are in the same order.

    `previews` are the originals' every `preview_step`-th row and column.
    `skipped` maps the name of everything that was left out to the reason.
    """

    source: Path
    names: list[str]
    previews: list[np.ndarray]
    preview_step: int
    restoration: Restoration
    skipped: dict[str, str]
    low_rank: bool


def run_images(
    source: PathLike,
    output: PathLike,
    *,
    mask: PathLike | None = None,
    low_rank: bool = False,
    align: bool = True,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = no_progress,
    report: Reporter[ImagesRun] | None = None,
) -> ImagesRun:
    """Restore a folder of pictures, or the pages of a TIFF, into the folder `output`.

    `mask` is known damage, in white: one picture for all, or a folder of pictures named like the
    ones they belong to. The other options are those of `ranksplit.restore`.
    """
    source, mask = Path(source), None if mask is None else Path(mask)
    paths, strays = ([source], []) if source.is_file() else list_images(source)
    skipped = dict.fromkeys(strays, "not an image")
    if mask is not None and mask.exists():
        paths = [path for path in paths if not path.samefile(mask)]
    inputs = [source, *paths, *([mask] if mask else [])]
    written = [RESTORED, DAMAGE, SCORES, *_COMPOSITES]
    with staged(
        "images", output, written, optional=_COMPOSITES, overwrite=overwrite, inputs=inputs
    ) as stage:
        files = read_files(source, paths, skipped, n_jobs, progress)
        names = [name for path, stills in files.items() for name in page_names(path, len(stills))]
        pictures = in_one_layout([s.pixels for stills in files.values() for s in stills], names)
        known = None if mask is None else known_damage(mask, files, pictures[0].shape[:2])
        step = max(1, max(pictures[0].shape[:2]) // _PREVIEW_SIDE)
        previews = [picture[::step, ::step].copy() for picture in pictures]
        result = restore(
            pictures,
            mask=known,
            low_rank=low_rank,
            align=align,
            copy=False,
            callback=lambda step, done, total: progress(step.capitalize(), done, total),
            n_jobs=n_jobs,
        )
        run = ImagesRun(source, names, previews, step, result, skipped, low_rank)
        _write(stage.folder, files, run, n_jobs, progress)
        stage.write_summary(_summary(run, mask, align))
        if report:
            report(run, stage.folder)
    return run


def _write(
    folder: Path, files: Files, run: ImagesRun, n_jobs: int | None, progress: Progress
) -> None:
    result = run.restoration
    starts = dict(
        zip(files, itertools.accumulate(map(len, files.values()), initial=0), strict=False)
    )

    def write(path: Path | None) -> None:
        if path is None:
            return write_image(folder / _composite_name(files, result.composite), result.composite)
        stills = files[path]
        own = slice(starts[path], starts[path] + len(stills))
        if run.low_rank or result.scores[own].any() or any(still.turned for still in stills):
            repaired = [
                replace(still, pixels=converted(image, still.pixels.shape, still.pixels.dtype))
                for still, image in zip(stills, result.images[own], strict=True)
            ]
            write_stills(folder / RESTORED / path.name, repaired)
        else:
            shutil.copyfile(path, folder / RESTORED / path.name)
        write_mask(folder / DAMAGE / path.name, *result.damage[own])

    for name in (RESTORED, DAMAGE):
        (folder / name).mkdir()
    for_each(write, [None, *files], "Writing", n_jobs, progress)
    _write_scores(folder / SCORES, run)


def _composite_name(files: Files, composite: np.ndarray) -> str:
    png, jpeg, tiff = _COMPOSITES
    if composite.dtype not in (np.uint8, np.uint16):
        return tiff
    lossy = all(FORMATS.get(path.suffix.lower()) == "JPEG" for path in files)
    return jpeg if lossy and composite.itemsize == 1 and split_alpha(composite)[1] is None else png


def _write_scores(path: Path, run: ImagesRun) -> None:
    order = np.argsort(-run.restoration.scores, kind="stable")
    down, right, turn = run.restoration.motions[order].round(3).T + 0.0
    names, scores = [run.names[i] for i in order], run.restoration.scores[order]
    columns: dict[str, Any] = {
        "picture": names,
        "score": scores,
        "down": down,
        "right": right,
        "degrees": turn,
    }
    write_csv(path, columns)


def _summary(run: ImagesRun, mask: Path | None, align: bool) -> dict[str, Any]:
    result = run.restoration
    return {
        "input": run.source,
        "mask": mask,
        "low_rank": run.low_rank,
        "align": align,
        "pictures": len(run.names),
        "shape": result.composite.shape,
        "dtype": result.composite.dtype,
        "skipped": run.skipped,
        "moved": result.motions.any(axis=1).sum(),
        "reduction": result.reduction,
        "noise_level": result.noise_level,
        "light_level": result.light_level,
        "scores": dict(zip(run.names, result.scores, strict=True)),
    }
