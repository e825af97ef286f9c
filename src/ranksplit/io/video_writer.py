"""Writes planes as H.264 in MP4, with the source's times and colours."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.video.reformatter import ColorRange

from ranksplit.io.video_frames import Converter, Format, Planes, Stamp, local_address

X264_OPTIONS = {
    # A quality at which loss is hard to see, at a speed that leaves 1080p in real time on 2 cores.
    "preset": "veryfast",
    "crf": "20",
    # MP4 takes durations from the order of storage, so B-frames would change the length of a clip
    # whose frame rate varies.
    "bf": "0",
    # A fixed camera gains nothing from a longer look-ahead, which only takes memory. The last
    # setting makes runs repeat exactly.
    "x264-params": "rc-lookahead=4:sync-lookahead=0:cpu-independent=1",
}
# Where little moves and there is no noise, rate control and a careful search for motion have
# nothing to gain. Without them encoding takes a third of the time, for a file of similar size.
X264_CALM_OPTIONS = {
    "preset": "veryfast",
    "qp": "21",
    "bf": "0",
    "x264-params": (
        "scenecut=0:weightp=0:subme=0:me=dia:chroma-me=0:partitions=none:psy=0:cpu-independent=1"
    ),
}


class VideoWriter:
    """A context manager that writes one video, which starts at the time of its first frame.

    `calm` is for pictures that mostly stay as they are, such as a background.
    """

    def __init__(self, path: Path, form: Format, *, threads: int = 1, calm: bool = False) -> None:
        self._form, self._converter = form, Converter(form)
        self._container = av.open(local_address(path), "w", "mp4", {"movflags": "+faststart"})
        options = dict(X264_CALM_OPTIONS if calm else X264_OPTIONS)
        self._stream = self._container.add_stream("libx264", form.rate, options)
        # H.264 has no odd sizes in 4:2:0.
        self._layout = "yuv444p" if form.width % 2 or form.height % 2 else "yuv420p"
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = form.width, form.height, self._layout
        codec.time_base = self._stream.time_base = form.time_base
        codec.sample_aspect_ratio = form.pixel_aspect
        codec.color_range = ColorRange.JPEG if form.full_range else ColorRange.MPEG
        codec.colorspace, codec.color_primaries = form.matrix, form.primaries
        codec.color_trc = form.transfer
        codec.thread_type, codec.thread_count = "FRAME", threads
        self._origin: Fraction | None = None
        self._last, self._flushed = -1, False

    def write(self, planes: Planes, stamp: Stamp) -> None:
        """Encode the next frame."""
        if self._origin is None:
            self._origin = stamp.time
        tick = self._form.time_base
        frame = self._converter.to_frame(planes, self._layout, self._form.full_range)
        frame.pts = self._last = max(self._last + 1, round((stamp.time - self._origin) / tick))
        frame.time_base, frame.duration = tick, max(1, round(stamp.duration / tick))
        self._container.mux(self._stream.encode(frame))

    def flush(self) -> None:
        """Encode the frames that are still held back. No frame may follow."""
        if not self._flushed:
            self._flushed = True
            self._container.mux(self._stream.encode(None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            with suppress(av.FFmpegError):  # A full disk fails again here; the first error counts.
                self._container.close()
            return
        with self._container:
            self.flush()
