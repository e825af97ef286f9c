"""`restore` and `ranksplit images` on many shapes, beside a peer and the machine's floor.

The peer is pyrpca. The plain median repairs nothing under changing light and finds no mask, so it
is shown for reference only. The floor is the bytes of the stack, read once and written once.
"""

import contextlib
import functools
import io
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import ranksplit as rs
from benchmarks.harness import Row, beside_peer, best_time, compile_row, floor, peer_time

STACKS = {
    "tiny, grey": ((6, 40, 56), np.uint8),
    "many small, grey": ((150, 72, 64), np.uint8),
    "many small, colour, float64": ((70, 48, 48, 3), np.float64),
    "middling, grey, float32": ((12, 300, 400), np.float32),
    "middling, colour, Fortran order": ((9, 240, 320, 3), np.uint8),
    "few large, grey, 16 bits": ((5, 700, 1000), np.uint16),
    "few large, colour": ((7, 540, 720, 3), np.uint8),
}
_FIRST_CALL = """
import numpy as np, ranksplit as rs
from scipy.ndimage import gaussian_filter
scene = gaussian_filter(np.random.default_rng(0).normal(128, 200, (700, 800, 3)), (2, 2, 0))
stack = np.array([np.roll(scene, 2 * i, 1) for i in range(6)]).clip(0, 255).astype(np.uint8)
stack[2, 100:200, 100:200] = 255
assert rs.restore(stack).motions.any()
"""


def _stack(shape: tuple[int, ...]) -> np.ndarray:
    """One texture under changing exposure, from 0 to 255, with a block in each picture."""
    rng, (count, height, width) = np.random.default_rng(shape), shape[:3]
    blur = [ndimage.gaussian_filter(rng.normal(size=shape[1:]), s, axes=(0, 1)) for s in (1, 5)]
    scene = 120 + sum(20 * layer / layer.std() for layer in blur)
    stack = np.multiply.outer(rng.uniform(0.8, 1.2, count), scene) + rng.normal(0, 2, shape)
    corners = rng.integers(0, (height * 0.8, width * 0.8), (count, 2))
    for picture, (y, x) in zip(stack, corners, strict=True):
        picture[y : y + height // 6, x : x + width // 6] = rng.choice([10, 240])
    return stack.clip(0, 255)


def _pyrpca(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from pyrpca import rpca_pcp_ialm

    columns = stack.reshape(len(stack), -1).T.astype(float)
    parts = rpca_pcp_ialm(columns, max(columns.shape) ** -0.5, verbose=False)
    return tuple(part.T.reshape(stack.shape) for part in parts)


def _script(source: Path, target: Path) -> None:
    """What a pyrpca user would write in place of the command."""
    paths = sorted(source.iterdir())
    clean, damage = _pyrpca(np.array([Image.open(path) for path in paths]))
    for path, picture, marks in zip(paths, clean, damage, strict=True):
        Image.fromarray(picture.clip(0, 255).astype(np.uint8)).save(target / path.name)
        mask = np.atleast_3d(np.abs(marks) > 20).any(axis=2) * np.uint8(255)
        Image.fromarray(mask).save(target / f"mask-{path.name}")


def restoring(_: Path) -> Iterator[Row]:
    for name, (shape, dtype) in STACKS.items():
        stack = _stack(shape).astype(dtype, order="F" if "Fortran" in name else "C")
        rs.restore(stack)
        mine, peer = (
            best_time(functools.partial(rs.restore, stack), budget=0.4),
            peer_time(functools.partial(_pyrpca, stack)),
        )
        median = best_time(functools.partial(np.median, stack, axis=0), budget=0.1)
        what = f"`restore`: {name}, {' x '.join(map(str, shape))}"
        row = beside_peer(what, mine, "pyrpca", peer, floor(2 * stack.nbytes))
        yield replace(row, measured=f"{row.measured}; the median takes {median * 1e3:,.1f} ms")


def command(_: Path) -> Iterator[Row]:
    from ranksplit.cli import run

    for shape, suffix in (
        ((8, 100, 140), "png"),
        ((120, 64, 64), "png"),
        ((6, 600, 720, 3), "jpg"),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            source, stack = Path(scratch, "in"), _stack(shape).astype(np.uint8)
            source.mkdir()
            for number, picture in enumerate(stack):
                Image.fromarray(picture).save(source / f"{number}.{suffix}")
            words = ["images", str(source), "-o", f"{scratch}/out", "--overwrite", "--quiet"]
            with contextlib.redirect_stdout(io.StringIO()):
                run(words)
                mine = best_time(functools.partial(run, words), budget=0.5)
            peer = peer_time(functools.partial(_script, source, Path(scratch)))
        what = f"`ranksplit images`: {' x '.join(map(str, shape))} as {suffix.upper()}"
        yield beside_peer(what, mine, "Pillow and pyrpca", peer, floor(2 * stack.nbytes))


def first_call(_: Path) -> Iterator[Row]:
    yield compile_row("`restore`, large and moved pictures", "-c", _FIRST_CALL)


SUITES = {
    "images-survey": restoring,
    "images-survey-command": command,
    "images-first-call": first_call,
}
