"""Restoring a folder of pictures of one thing."""

import itertools
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ranksplit.imaging.restoration import LEAST_PICTURES, Restoration, restore, split_alpha
from ranksplit.io.images import (
    FORMATS,
    BrokenImageError,
    Still,
    list_images,
    read_stills,
    write_image,
    write_mask,
    write_stills,
)
from ranksplit.io.tables import counted, write_csv
from ranksplit.jobs.common import Progress, Reporter, no_progress
from ranksplit.jobs.staging import staged
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike
from ranksplit.support.memory import require_memory
from ranksplit.support.threads import Workers

RESTORED, DAMAGE, SCORES = "restored", "damage", "scores.csv"
_COMPOSITES = ("composite.png", "composite.jpg", "composite.tif")
_PREVIEW_SIDE = 400  # Pixels: a little more than a column of the report.
_NAMED = 5  # Files named in a message; the rest are counted.
_EIGHT_TO_SIXTEEN = 257  # 65535 / 255

Files = dict[Path, list[Still]]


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
        files = _read(source, paths, skipped, n_jobs, progress)
        names = [name for path, stills in files.items() for name in _names(path, len(stills))]
        pictures = _in_one_layout([s.pixels for stills in files.values() for s in stills], names)
        known = None if mask is None else _known_damage(mask, files, pictures[0].shape[:2])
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


def _each(
    work: Callable[[Any], Any],
    items: Sequence[Any],
    stage: str,
    n_jobs: int | None,
    progress: Progress,
) -> list[Any]:
    done, turn = itertools.count(1), threading.Lock()

    def advancing(item: Any) -> Any:
        result = work(item)
        with turn:
            progress(stage, next(done), len(items))
        return result

    with Workers(n_jobs) as workers:
        return workers.map(advancing, items)


def _read(
    source: Path, paths: list[Path], skipped: dict[str, str], n_jobs: int | None, progress: Progress
) -> Files:
    """The readable files; the others are added to `skipped`."""
    if paths == [source]:
        files = {source: read_stills(source)}
    else:
        files = dict(
            zip(paths, _each(_Reader(len(paths)), paths, "Reading", n_jobs, progress), strict=True)
        )
        for path in [path for path, stills in files.items() if not stills]:
            skipped[path.name] = "damaged, or not an image"
            del files[path]
    count = sum(map(len, files.values()))
    if count < LEAST_PICTURES:
        left_out = f" Skipped: {_some(list(skipped))}." if skipped else ""
        raise InputError(
            f"{source} holds {counted(count, 'readable picture')}; give a folder or a TIFF "
            f"with at least {LEAST_PICTURES} pictures of one thing, and better 5 or more.{left_out}"
        )
    return files


class _Reader:
    """Reads a file, or gives nothing if it is broken. The first sizes up the whole job."""

    def __init__(self, count: int) -> None:
        self.count, self.first = count, True

    def __call__(self, path: Path) -> list[Still]:
        try:
            stills = read_stills(path)
        except BrokenImageError:
            return []
        if self.first:
            self.first, pixels = False, stills[0].pixels
            needed = self.count * (pixels.nbytes + pixels.shape[0] * pixels.shape[1])
            require_memory(
                needed,
                f"Restoring {self.count} pictures like {path.name}",
                "restore fewer at a time",
            )
        return stills


def _names(path: Path, pages: int) -> list[str]:
    name = path.name.encode(errors="replace").decode()
    return [name] if pages == 1 else [f"{name}, page {page + 1}" for page in range(pages)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def _require_alike(kinds: list[str], names: list[str], what: str, remedy: str) -> None:
    groups: dict[str, list[str]] = {}
    for kind, name in zip(kinds, names, strict=True):
        groups.setdefault(kind, []).append(name)
    if len(groups) > 1:
        ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
        listed = "; ".join(f"{kind}: {_some(members)}" for kind, members in ordered[: 2 * _NAMED])
        raise InputError(f"The pictures differ in {what} ({listed}). {remedy}")


def _in_one_layout(pictures: list[np.ndarray], names: list[str]) -> list[np.ndarray]:
    """Give all pictures colour, alpha or 16 bits if any has them, so that they can be compared."""
    sizes = [f"{picture.shape[1]}x{picture.shape[0]}" for picture in pictures]
    _require_alike(
        sizes, names, "size", "Crop or scale them to one size, or move the odd ones away."
    )
    kinds = ["8 or 16 bits" if p.dtype in (np.uint8, np.uint16) else str(p.dtype) for p in pictures]
    _require_alike(kinds, names, "number type", "Save them all in one.")
    parts = [split_alpha(picture) for picture in pictures]
    colours = max(colour.shape[2] for colour, _ in parts)
    channels = colours + any(alpha is not None for _, alpha in parts)
    shape = pictures[0].shape[:2] + (channels,) * (channels > 1)
    dtype = np.result_type(*{picture.dtype for picture in pictures})
    return [_converted(picture, shape, dtype) for picture in pictures]


def _converted(picture: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Add or drop colour, alpha and depth. Adding and then dropping changes nothing."""
    if (picture.shape, picture.dtype) == (shape, dtype):
        return picture
    if picture.itemsize < dtype.itemsize:
        picture = picture * dtype.type(_EIGHT_TO_SIXTEEN)
    elif picture.itemsize > dtype.itemsize:
        picture = np.rint(picture / np.float32(_EIGHT_TO_SIXTEEN))
    out = np.full(shape, 1 if dtype.kind == "f" else np.iinfo(dtype).max, dtype)
    (colour, alpha), (new_colour, new_alpha) = split_alpha(picture), split_alpha(out)
    greyed = colour.shape[2] > new_colour.shape[2]
    new_colour[...] = colour.mean(axis=2, keepdims=True, dtype=np.float64) if greyed else colour
    if alpha is not None and new_alpha is not None:
        new_alpha[...] = alpha
    return out


def _known_damage(mask: Path, files: Files, size: tuple[int, ...]) -> np.ndarray:
    def read(path: Path, pages: int) -> np.ndarray:
        marks = [_marked(still.pixels) for still in read_stills(path)]
        if len(marks) not in (1, pages) or any(mark.shape != size for mark in marks):
            raise InputError(
                f"The mask {path} has {counted(len(marks), 'page')} of {marks[0].shape[1]}x"
                f"{marks[0].shape[0]}; it needs 1 or {pages} of {size[1]}x{size[0]}."
            )
        return np.broadcast_to(marks, (pages, *size))

    if not mask.is_dir():
        return read(mask, sum(map(len, files.values())))
    masks = list_images(mask)[0]
    by_name = {key.casefold(): path for path in masks for key in (path.stem, path.name)}
    chosen = [by_name.get(p.name.casefold(), by_name.get(p.stem.casefold())) for p in files]
    if not any(chosen):
        raise InputError(
            f"No mask in {mask} is named like a picture, such as {next(iter(files)).name}."
        )
    pages = [len(stills) for stills in files.values()]
    return np.concatenate(
        [
            read(p, n) if p else np.zeros((n, *size), bool)
            for p, n in zip(chosen, pages, strict=True)
        ]
    )


def _marked(pixels: np.ndarray) -> np.ndarray:
    """White on black at any depth, 1 on 0, a JPEG's ringing, or paint on a transparent layer."""
    colour, alpha = split_alpha(pixels)
    strength = colour.max(axis=2) if alpha is None or alpha.all() else alpha
    return strength > strength.max() / 2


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
                replace(still, pixels=_converted(image, still.pixels.shape, still.pixels.dtype))
                for still, image in zip(stills, result.images[own], strict=True)
            ]
            write_stills(folder / RESTORED / path.name, repaired)
        else:
            shutil.copyfile(path, folder / RESTORED / path.name)
        write_mask(folder / DAMAGE / path.name, *result.damage[own])

    for name in (RESTORED, DAMAGE):
        (folder / name).mkdir()
    _each(write, [None, *files], "Writing", n_jobs, progress)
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
