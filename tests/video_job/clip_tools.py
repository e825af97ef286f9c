"""Makes and reads small clips with PyAV alone, apart from the code under test."""

import csv
import json
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from ranksplit.cli import run


def moving_square(n=24, height=48, width=64, side=12):
    """RGB frames of a bright square that crosses a lopsided backdrop, and its true masks."""
    rng = np.random.default_rng(0)
    down, across = np.mgrid[:height, :width]
    backdrop = np.dstack([30 + 60 * across / width, 40 + 70 * down / height, 60 + 0 * down])
    frames = (backdrop + rng.normal(0, 1, (n, height, width, 1))).round().astype(np.uint8)
    masks = np.zeros((n, height, width), bool)
    for number, left in enumerate(np.linspace(1, width - side - 1, n).astype(int)):
        masks[number, 6 : 6 + side, left : left + side] = True
    frames[masks] = (250, 220, 120)
    return frames, masks


def write_clip(
    path,
    frames,
    *,
    codec="libx264",
    layout="yuv420p",
    milliseconds=None,
    turn=None,
    full_range=False,
    matrix=None,
    aspect=None,
    options=None,
    muxer=None,
    sound_seconds=0,
):
    tick = Fraction(1, 25 if milliseconds is None else 1000)
    with av.open(f"file:{path}", "w", container_options=muxer or {}) as container:
        quality = {"crf": "10"} if codec == "libx264" else {}
        stream = container.add_stream(codec, 25, quality | (options or {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.time_base = layout, tick
        if turn:
            stream.set_display_rotation(*turn)
        if full_range:
            stream.codec_context.color_range = 2
        if matrix:
            stream.codec_context.colorspace = stream.codec_context.color_primaries = (
                stream.codec_context.color_trc
            ) = 1
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        sound = container.add_stream("aac", 8000, layout="mono") if sound_seconds else None
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
                format=layout, dst_colorspace=matrix, dst_color_range=2 if full_range else None
            )
            frame.pts = number if milliseconds is None else milliseconds[number]
            frame.time_base = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if sound:
            silence = np.zeros((1, 8000 * sound_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            container.mux(sound.encode(samples) + sound.encode(None))
    return path


def write_folder(folder, frames, name="{}.png"):
    folder.mkdir()
    for number, pixels in enumerate(frames):
        Image.fromarray(pixels).save(folder / name.format(number))
    return folder


def decoded(path):
    with av.open(f"file:{path}") as container:
        return list(container.decode(video=0))


def rgb(path):
    return np.array([frame.to_ndarray(format="rgb24") for frame in decoded(path)], int)


def masks_in(folder):
    return np.array([Image.open(path) for path in sorted((folder / "masks").iterdir())])


def objects_in(folder):
    with (folder / "objects.csv").open() as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


def separate(source, *options):
    """Run the command, which must succeed, and return its output folder."""
    output = source.parent / "out"
    assert run(["video", str(source), "-o", str(output), "--quiet", *map(str, options)]) == 0
    return output
