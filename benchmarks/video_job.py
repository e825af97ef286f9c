"""`ranksplit video` as a whole: its time beside the codecs' alone, its memory and its masks."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

from benchmarks.harness import Row, peak_memory

HEIGHT, WIDTH = 1080, 1920
FRAMES = 300
VIDEOS = ("background.mp4", "foreground.mp4")


def _street(folder: Path) -> Path:
    from ranksplit.datasets.street import street_scene
    from ranksplit.jobs.demo import film

    film(street_scene(FRAMES, HEIGHT, WIDTH), folder / "street.mp4")
    return folder / "street.mp4"


def _enlarged(source: Path, folder: Path) -> Path:
    """The start of real footage, scaled up to 1080p."""
    from ranksplit.io.video_writer import VideoWriter
    from ranksplit.jobs.video_input import Clip

    clip = Clip(source, frames=FRAMES, size=(WIDTH, HEIGHT))
    with VideoWriter(folder / source.name, clip.form, threads=2) as writer:
        for stamp, frame in clip.read():
            writer.write(frame, stamp)
    return folder / source.name


def _looped(source: Path, times: int) -> Path:
    """The same packets, `times` over."""
    import av

    target = source.with_name(f"{times}-{source.name}")
    with av.open(source) as first, av.open(target, "w") as output:
        stream = output.add_stream_from_template(first.streams.video[0])
        for lap in range(times):
            with av.open(source) as container:
                for packet in container.demux(video=0):
                    if packet.size:
                        packet.pts = packet.dts = packet.pts + lap * packet.stream.duration
                        packet.stream = stream
                        output.mux(packet)
    return target


def _arguments(source: Path, output: Path, *options: str) -> list[str]:
    return ["video", str(source), "-o", str(output), "--overwrite", "--quiet", *options]


def _command(source: Path, output: Path, *options: str) -> float:
    """Seconds for the command in a new process, start-up and report included."""
    began = time.perf_counter()
    line = [sys.executable, "-m", "ranksplit", *_arguments(source, output, *options)]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def _codecs_alone(source: Path, output: Path, options: dict[str, str]) -> tuple[float, float]:
    """Seconds to decode `source` and encode the frames of the command's videos, held in memory.

    First in a plain PyAV loop, whose codecs use their default threads; then with the decoder and
    the encoders side by side, which is the least that these codecs can take.
    """
    import av

    def decode(path: Path) -> Iterator[av.VideoFrame]:
        with av.open(path) as container:
            yield from container.decode(video=0)

    def encode(name: str, threads: int) -> Iterator[None]:
        with av.open(output / f"again-{name}", "w") as container:
            stream = container.add_stream("libx264", 25, dict(options))
            stream.width, stream.height, stream.thread_count = WIDTH, HEIGHT, threads
            if threads:
                stream.thread_type = "FRAME"
            for frame in pictures[name]:
                yield container.mux(stream.encode(frame))
            container.mux(stream.encode(None))

    def finish(steps: Iterator[object]) -> None:
        for _ in steps:
            pass

    pictures = {name: list(decode(output / name)) for name in VIDEOS}
    for frames in pictures.values():
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base, frame.pict_type = number, 1 / Fraction(25), 0
    began = time.perf_counter()
    finish(itertools.zip_longest(decode(source), *(encode(name, 0) for name in VIDEOS)))
    middle = time.perf_counter()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(finish, [decode(source), *(encode(name, 2) for name in VIDEOS)]))
    return middle - began, time.perf_counter() - middle


def speed_of(source: Path, output: Path) -> Iterator[Row]:
    """Beside x264 as it is set for any footage, and as the command sets it for these videos."""
    from ranksplit.io.video_writer import X264_CALM_OPTIONS, X264_OPTIONS

    _command(source, output, "--frames", "8")  # Compiles, if need be.
    ours = _command(source, output)
    what = f"{source.name}, {FRAMES} frames of 1080p"
    yield Row(f"{what}: the whole command", f"{ours:.1f} s, {FRAMES / ours:.0f} frames a second")
    for setting, options in (("veryfast", X264_OPTIONS), ("its own settings", X264_CALM_OPTIONS)):
        times = _codecs_alone(source, output, options)
        for name, theirs in zip(("a plain PyAV loop", "side by side"), times, strict=True):
            yield Row(
                f"{what}: against decoding and encoding alone at {setting}, {name}",
                f"{ours / theirs:.2f}x of {theirs:.1f} s",
                "at most 1.5x",
                ours <= 1.5 * theirs,
            )


def speed(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source in (_street(folder), _enlarged(data / "clips" / "cars.mp4", folder)):
            yield from speed_of(source, folder / "out")


def memory(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        source, peaks = _street(Path(name)), []
        for clip, frames in ((source, FRAMES), (_looped(source, 10), 10 * FRAMES)):
            arguments = _arguments(clip, Path(name) / "out")
            peaks.append(peak_memory(f"from ranksplit.cli import run\nassert not run({arguments})"))
            what = f"peak memory, {frames:,} frames of 1080p"
            yield Row(what, f"{peaks[-1] / 1e9:.2f} GB", "under 1.5 GB", peaks[-1] < 1.5e9)
    growth = peaks[1] / peaks[0]
    yield Row("its growth with ten times the frames", f"{growth:.2f}x", "within 5%", growth < 1.05)


def masks(data: Path) -> Iterator[Row]:
    import numpy as np
    from PIL import Image

    from benchmarks.video_model import f_measure

    scores = []
    for source in sorted((data / "video").glob("*.mp4")):
        with tempfile.TemporaryDirectory() as name:
            _command(source, Path(name), "--write", "masks")
            written = (np.asarray(Image.open(f)) for f in sorted(Path(name, "masks").iterdir()))
            scores.append(f_measure(written, source.with_suffix(".truth.npz")))
        yield Row(f"F-measure of the command's masks, {source.stem}", f"{scores[-1]:.3f}")
    mean = float(np.mean(scores))
    yield Row("their mean", f"{mean:.3f}", "0.82", mean >= 0.82)


SUITES = {"video-command-speed": speed, "video-command-memory": memory, "video-command": masks}
