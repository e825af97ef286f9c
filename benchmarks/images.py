"""Image stacks: the quality of repairs, and time and memory on large photos."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, best_time, peak_memory

_PHOTOS, _WIDTH, _HEIGHT = 20, 4000, 3000
_HOLD = """
import pathlib, numpy, PIL.Image
photos = {{p.name: numpy.asarray(PIL.Image.open(p)) for p in pathlib.Path({!r}).iterdir()}}
for name, pixels in photos.items():
    PIL.Image.fromarray(pixels).save(pathlib.Path({!r}, name), quality=92)
"""


def _psnr(errors: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / max(np.mean(np.square(errors)), 1e-6)))


def faces(data: Path) -> Iterator[Row]:
    import ranksplit as rs

    figures = []
    for path in sorted((data / "faces").glob("*.npz")):
        with np.load(path) as file:
            clean, damaged, mask = file["clean"].astype(float), file["damaged"], file["mask"]
        convex = rs.pcp(damaged.reshape(len(damaged), -1)).low_rank.reshape(damaged.shape)
        errors = rs.restore(damaged).images - clean, convex.clip(0, 255) - clean
        figures.append([_psnr(error[part]) for error in errors for part in (mask, ~mask)])
        yield Row(
            f"{path.stem}: PSNR in the damage, elsewhere", "{:.1f}, {:.1f} dB".format(*figures[-1])
        )
    inside, outside, pcp_inside, pcp_outside = np.mean(figures, axis=0)
    yield Row(
        "mean PSNR in the damage",
        f"{inside:.1f} dB (PCP {pcp_inside:.1f})",
        "25.6 dB",
        inside >= 25.6,
    )
    yield Row(
        "mean PSNR elsewhere", f"{outside:.1f} dB (PCP {pcp_outside:.1f})", "33 dB", outside >= 33
    )


def _make_photos(folder: Path, handheld: bool) -> None:
    """A textured scene under changing exposure, with three figures and a scratch in each JPEG."""
    from PIL import Image, ImageDraw

    rng, border = np.random.default_rng(0), 50
    size = (_WIDTH + 2 * border, _HEIGHT + 2 * border)
    scene = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).resize(size)
    for rows, share in ((150, 0.3), (1200, 0.15)):
        texture = Image.fromarray(rng.integers(0, 256, (rows, rows * 4 // 3), np.uint8))
        scene = Image.blend(scene, texture.resize(size).convert("RGB"), share)
    noise = 2 * rng.standard_normal((_HEIGHT + _PHOTOS * 8, _WIDTH, 3), np.float32)

    def make(i: int) -> None:
        rng, view = np.random.default_rng(i), scene
        if handheld:
            shift = tuple(rng.uniform(-15, 15, 2))
            view = view.rotate(rng.uniform(-0.5, 0.5), Image.Resampling.BILINEAR, translate=shift)
        view = view.crop((border, border, border + _WIDTH, border + _HEIGHT))
        pen = ImageDraw.Draw(view)
        for x, y in rng.integers(0, (_WIDTH - 220, _HEIGHT - 700), (3, 2)):
            pen.ellipse((x, y, x + 220, y + 700), tuple(rng.integers(0, 256, 3)))
        pen.line(tuple(rng.integers(0, _HEIGHT, 4)), "white", 2)
        pixels = np.asarray(view) * np.float32(rng.uniform(0.85, 1.15))
        pixels += noise[8 * i : 8 * i + _HEIGHT]
        photo = Image.fromarray(pixels.clip(0, 255, out=pixels).astype(np.uint8))
        photo.save(folder / f"{i}.jpg", quality=92)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(make, range(_PHOTOS)))


def _photos(handheld: bool) -> Iterator[Row]:
    from PIL import Image

    from ranksplit.cli import run
    from ranksplit.support.threads import worker_count

    with tempfile.TemporaryDirectory() as scratch:
        source, copies = Path(scratch, "in"), Path(scratch, "copies")
        source.mkdir()
        copies.mkdir()
        _make_photos(source, handheld)
        command = ["images", str(source), "-o", f"{scratch}/out", "--overwrite", "--quiet"]

        def copy(path: Path) -> None:
            Image.fromarray(np.asarray(Image.open(path))).save(copies / path.name, quality=92)

        def copy_all(threads: int) -> float:
            with ThreadPoolExecutor(threads) as pool:
                return best_time(lambda: list(pool.map(copy, source.iterdir())), budget=3)

        code = f"from ranksplit.cli import run; run({command!r})"
        with contextlib.redirect_stdout(io.StringIO()):
            ours = min(best_time(lambda: run(command), most=1) for _ in range(2))
        plain, threaded = copy_all(1), copy_all(worker_count(None))
        peaks: list[int] = []
        fresh = best_time(lambda: peaks.append(peak_memory(code)), most=1)
        holding = best_time(lambda: peak_memory(_HOLD.format(str(source), str(copies))), most=1)
    what = f"20 {'handheld' if handheld else 'tripod'} JPEGs of 12 megapixels"
    yield Row(f"{what}: peak memory", f"{peaks[0] / 1e9:.2f} GB", "under 4 GB", peaks[0] < 4e9)
    for against, time, peer in (
        ("Pillow reading and writing them one by one", ours, plain),
        ("Pillow doing that on every core", ours, threaded),
        ("a script that reads all, then writes all (both new processes)", fresh, holding),
    ):
        figure = f"{time / peer:.2f}x ({time:.1f} s against {peer:.1f} s)"
        yield Row(f"{what}: time over {against}", figure, "2x", time <= 2 * peer)


SUITES = {
    "faces": faces,
    "photos": lambda data: _photos(handheld=False),
    "photos-handheld": lambda data: _photos(handheld=True),
}
