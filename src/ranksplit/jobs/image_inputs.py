"""Reading a folder of pictures and their masks into arrays that can be compared."""

import itertools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ranksplit.imaging.inputs import LEAST_PICTURES
from ranksplit.imaging.pixels import split_alpha
from ranksplit.io.images import BrokenImageError, Still, list_images, read_stills
from ranksplit.io.tables import counted
from ranksplit.jobs.common import Progress
from ranksplit.support.errors import InputError
from ranksplit.support.memory import require_memory
from ranksplit.support.threads import Workers

_NAMED = 5  # Files named in a message; the rest are counted.
_EIGHT_TO_SIXTEEN = 257  # 65535 / 255

Files = dict[Path, list[Still]]


def for_each(
    work: Callable[[Any], Any],
    items: Sequence[Any],
    stage: str,
    n_jobs: int | None,
    progress: Progress,
) -> list[Any]:
    """`work` on threads, with a step of `progress` for each item."""
    done, turn = itertools.count(1), threading.Lock()

    def advancing(item: Any) -> Any:
        result = work(item)
        with turn:
            progress(stage, next(done), len(items))
        return result

    with Workers(n_jobs) as workers:
        return workers.map(advancing, items)


def read_files(
    source: Path, paths: list[Path], skipped: dict[str, str], n_jobs: int | None, progress: Progress
) -> Files:
    """The readable files; the others are added to `skipped`."""
    if paths == [source]:
        files = {source: read_stills(source)}
    else:
        files = dict(
            zip(
                paths,
                for_each(_Reader(len(paths)), paths, "Reading", n_jobs, progress),
                strict=True,
            )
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


def page_names(path: Path, pages: int) -> list[str]:
    """What to call each picture of a file."""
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


def in_one_layout(pictures: list[np.ndarray], names: list[str]) -> list[np.ndarray]:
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
    return [converted(picture, shape, dtype) for picture in pictures]


def converted(picture: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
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


def known_damage(mask: Path, files: Files, size: tuple[int, ...]) -> np.ndarray:
    """(n, h, w) masks, from one file for all pictures or from a folder of files named like them."""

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
