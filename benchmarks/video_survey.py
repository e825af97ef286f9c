"""Every public part of video on streets that nothing was tuned to, beside OpenCV.

The peer is MOG2 at its defaults, on all cores, with no cleaning of its masks. For the command it
is the usual OpenCV script, in a process of its own: capture, MOG2, and the same outputs, its videos
in OpenCV's quick MPEG-4. The floor is the bytes of each raw frame and each raw output, moved once.
"""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, beside_peer, best_time, compile_row, floor

# A name, the height, the width and the frames.
CLIPS = (
    ("tiny", 72, 96, 300),
    ("small", 120, 160, 300),
    ("colour", 288, 352, 300),
    ("grey", 288, 352, 300),
    ("shaky", 288, 352, 300),
    ("shaky grey", 240, 320, 300),
    ("odd", 251, 333, 300),
    ("wide", 360, 640, 150),
    ("strided", 480, 640, 100),
    ("portrait", 1280, 720, 60),
    ("shaky", 1080, 1920, 40),
    ("4K", 2160, 3840, 16),
)
_RENDERED_PIXELS = 4e7  # Beyond this, a clip plays its frames to and fro.
_SHAKE = 0.015  # Of the height.

_OPENCV_SCRIPT = """
import sys, cv2
source, folder, masks = sys.argv[1], sys.argv[2], sys.argv[3] == "masks"
capture, model = cv2.VideoCapture(source), cv2.createBackgroundSubtractorMOG2()
size, codec = (int(capture.get(3)), int(capture.get(4))), cv2.VideoWriter_fourcc(*"mp4v")
videos = [] if masks else [cv2.VideoWriter(f"{folder}/{n}.mp4", codec, 25, size) for n in "bf"]
number, table = 0, open(f"{folder}/objects.csv", "w")
while (frame := capture.read()[1]) is not None:
    mask = cv2.threshold(model.apply(frame), 200, 255, cv2.THRESH_BINARY)[1]
    if masks:
        cv2.imwrite(f"{folder}/{number:06d}.png", mask)
    else:
        videos[0].write(model.getBackgroundImage())
        videos[1].write(cv2.bitwise_and(frame, frame, mask=mask))
        boxes = cv2.connectedComponentsWithStats(mask)[2][1:]
        table.writelines(f"{number},{box}\\n" for box in boxes[boxes[:, 4] > 50].tolist())
    number += 1
for video in videos:
    video.release()
"""


def _pictures(kind: str, height: int, width: int, count: int) -> list[np.ndarray]:
    from ranksplit.datasets import street_scene

    spare = round(2 * _SHAKE * height) if "shaky" in kind else 0
    rendered = min(count, round(_RENDERED_PIXELS / (height * width)))
    scene = street_scene(rendered, height + spare, width + spare, noise=3, random_state=height)
    corners = np.random.default_rng(width).integers(0, spare + 1, (rendered, 2))
    pictures = []
    for (picture, _), (top, left) in zip(scene, corners, strict=True):
        bgr = picture[top : top + height, left : left + width, ::-1]
        bgr = bgr[..., 1] if "grey" in kind else bgr
        pictures.append(bgr if kind == "strided" else bgr.copy())
    return list(itertools.islice(itertools.cycle(pictures + pictures[-2:0:-1]), count))


def _played(make: Callable[[], Any], pictures: list[np.ndarray]) -> Any:
    subtractor = make()
    for picture in pictures:
        subtractor.apply(picture)
    return subtractor


def _library() -> Iterator[Row]:
    import cv2

    from ranksplit.video import BackgroundSubtractor, Separator
    from ranksplit.video.frames import from_image, to_image

    def row(what: str, ours: Any, peer: str, theirs: Any, moved: float, count: int = 1) -> Row:
        mine, other = (best_time(call, budget=0.6) / count for call in (ours, theirs))
        return beside_peer(what, mine, peer, other, floor(moved))

    def look_ahead(pictures: list[np.ndarray]) -> None:
        for _ in Separator().run(map(from_image, pictures)):
            pass

    makers = (BackgroundSubtractor, cv2.createBackgroundSubtractorMOG2)
    for kind, height, width, count in CLIPS:
        pictures = _pictures(kind, height, width, count)
        name, moved = f"{kind}, {width} x {height}", pictures[0].nbytes + height * width
        ours, theirs = (partial(_played, make, pictures) for make in makers)
        _played(BackgroundSubtractor, pictures[:8]).getBackgroundImage()
        yield row(f"apply, a frame: {name}", ours, "MOG2", theirs, moved, count)
        if kind not in ("colour", "portrait"):
            continue
        look_ahead(pictures[:8])
        whole = partial(look_ahead, pictures)
        yield row(f"Separator.run, a frame: {name}", whole, "MOG2", theirs, moved, count)
        ours, theirs = (play().getBackgroundImage for play in (ours, theirs))
        yield row(f"getBackgroundImage: {name}", ours, "MOG2", theirs, pictures[0].nbytes)
    picture = _pictures("colour", 1080, 1920, 1)[0]
    forth = partial(cv2.cvtColor, picture, cv2.COLOR_BGR2YUV_I420)
    back = partial(cv2.cvtColor, forth(), cv2.COLOR_YUV2BGR_I420)
    for convert, given, theirs in (
        (from_image, picture, forth),
        (to_image, from_image(picture), back),
    ):
        ours = partial(convert, given)
        yield row(
            f"{convert.__name__}: 1920 x 1080", ours, "cvtColor", theirs, 1.5 * picture.nbytes
        )


def _python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _command(folder: Path, *arguments: object) -> list[str]:
    line = ["-m", "ranksplit", *arguments, "-o", folder / "out", "--overwrite", "--quiet"]
    return list(map(str, line))


def _commands(folder: Path) -> Iterator[Row]:
    from ranksplit.datasets import street_scene
    from ranksplit.jobs.demo import film

    source = folder / "street.mp4"
    demo = partial(_python, *_command(folder, "demo"))
    demo()
    yield Row("ranksplit demo", f"{best_time(demo, most=1):.1f} s")
    for count, height, width in ((75, 288, 352), (750, 288, 352), (160, 900, 1600)):
        film(street_scene(count, height, width, noise=3, random_state=count), source)
        for write, planes in (("background,foreground,objects", 4.5), ("masks", 2.5)):
            lines = (
                _command(folder, "video", source, "--write", write),
                ["-c", _OPENCV_SCRIPT, source, folder, write],
            )
            ours, theirs = (best_time(partial(_python, *line), budget=1.5) for line in lines)
            what = f"ranksplit video --write {write}: {count} frames of {width} x {height}"
            yield beside_peer(what, ours, "OpenCV", theirs, floor(planes * count * height * width))


def survey(data: Path) -> Iterator[Row]:
    yield from _library()
    with tempfile.TemporaryDirectory() as name:
        yield from _commands(Path(name))


def first_calls(data: Path) -> Iterator[Row]:
    """Shaky footage, which needs every kernel, and the demo."""
    from PIL import Image

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pictures = _pictures("shaky", 240, 320, 40)
        np.save(folder / "shaky.npy", pictures)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"{number}.bmp")
        loop = (
            "import sys, numpy, ranksplit\n"
            "list(map(ranksplit.BackgroundSubtractor().apply, numpy.load(sys.argv[1])))"
        )
        yield compile_row("apply on shaky frames", "-c", loop, str(folder / "shaky.npy"))
        yield compile_row("ranksplit video on shaky frames", *_command(folder, "video", folder))
        yield compile_row("ranksplit demo", *_command(folder / "demo", "demo"))


SUITES = {"video-survey": survey, "video-first-call": first_calls}
