"""Reads a video file as upright planes with their times."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorRange

from ranksplit.io.video_frames import (
    BT601,
    DEFAULT_RATE,
    GLIMPSE_GAP,
    RGB_MATRIX,
    Converter,
    Format,
    Planes,
    Stamp,
    local_address,
)
from ranksplit.support.errors import InputError

# Tags need not be UTF-8. PyAV 18 has to be told; later ones know.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)
_OPEN_OPTIONS = {
    # A playlist may name other files, but never a network address.
    "protocol_whitelist": "file",
    # The times that PyAV would have FFmpeg invent are out of order in an AVI with B-frames.
    "fflags": "-genpts",
}
# FFmpeg would show these text files as a scrolling terminal.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
# Containers with one packet a frame, so that frames can be counted without decoding them.
_COUNTABLE = {"mov", "matroska"}
# The most frames by which H.264 and H.265 may store a frame out of its order.
_REORDERING = 16
# MP4 holds a frame's duration in 31 bits of ticks; finer clocks are rounded to MPEG's.
_FINEST_TICK = Fraction(1, 90000)
# Headers round, and audio is padded: a file is cut short only if it lacks more frames than this.
_SLACK_FRAMES = 2.5


class VideoFile:
    """The main video stream of a local file.

    Attributes
    ----------
    form : Format
        The format as displayed, that is after any rotation.
    length : int or None
        The number of frames, as far as the header tells.
    notes : list of str
        Damage that `read` has met.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        with self._open() as (container, stream):
            first = next(_Decoder(stream).frames(_packets(container, stream)), None)
            if first is None:
                raise InputError(
                    f"No frame of {path} can be decoded: it is damaged, or in a coding that FFmpeg "
                    "lacks. Save it again as MP4, or as a folder of frames."
                )
            self._origin = first.best_effort_timestamp or 0
            self._sideways, self._steps = _orientation(first)
            self.form = _format(stream, first, self._sideways)
            self._seconds = _declared_seconds(container, stream)
            self.length = stream.frames or round(self._seconds * self.form.rate) or None

    def read(self, form: Format, start: int, stop: int | None) -> Generator[tuple[Stamp, Planes]]:
        """Frames `start` to `stop` at the size of `form`. What does not decode is left out."""
        converter = Converter(form)
        with self._open() as (container, stream):
            reach, decoder = _Reach(), _Decoder(stream)
            packets: Iterable[av.Packet] = _packets(container, stream, reach)
            number = 0
            if start > _REORDERING and _kind(container) in _COUNTABLE:
                number, packets = _leap(iter(packets), start)
            stamp = None
            for stamp, frame in self._stamped(decoder.frames(packets), stream, number):
                if stamp.number >= start:
                    yield stamp, self._upright(frame, converter)
                if stamp.number + 1 == stop:
                    break
            else:
                missing = (self._seconds - reach.seconds) * self.form.rate
                if stamp and reach.seconds and missing > _SLACK_FRAMES:
                    self.notes.append(
                        f"{self.path.name} is cut short: it ends after {reach.seconds:.2f} of its "
                        f"{self._seconds:.2f} seconds. The {stamp.number + 1} frames that decode "
                        "were kept."
                    )
                elif _ends_inside_a_packet(container):
                    self.notes.append(f"{self.path.name} is cut short. What decodes was kept.")
            if decoder.faults and not self.notes:
                self.notes.append(
                    f"{self.path.name} is damaged or cut short: {decoder.faults} of its frames "
                    "did not decode cleanly. What decodes was kept."
                )

    def glimpse(self, form: Format, start: int, stop: int | None) -> Generator[tuple[int, Planes]]:
        """Key frames from `start` to `stop`, each with roughly its number counted from `start`."""
        converter, due = Converter(form), 0
        with self._open() as (container, stream):
            decoder = _Decoder(stream)
            shown = (p for p in _packets(container, stream) if not p.is_discard)
            for number, packet in enumerate(itertools.islice(shown, start, stop)):
                if packet.is_keyframe and number >= due:
                    due = number + GLIMPSE_GAP
                    for frame in list(decoder.frames([packet]))[:1]:
                        yield number, self._upright(frame, converter)
                    stream.codec_context.flush_buffers()

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            container = av.open(
                local_address(self.path),
                container_options=dict(_OPEN_OPTIONS),
                **_ANY_TAGS,
            )
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} cannot be read as a video ({error.strerror}). Give a video file or "
                "a folder of frames; an MP4 whose recording broke off needs its index repaired."
            ) from error
        with container:
            streams = [
                stream
                for stream in container.streams.video
                if stream.codec_context and not stream.disposition & Disposition.attached_pic
            ]
            if not streams or _kind(container) in _TEXT_FORMATS:
                raise InputError(
                    f"{self.path} holds no video that can be decoded; give a video file or a "
                    "folder of frames."
                )
            yield (
                container,
                max(
                    streams,
                    key=lambda stream: stream.codec_context.width * stream.codec_context.height,
                ),
            )

    def _stamped(
        self, frames: Iterable[av.VideoFrame], stream: av.VideoStream, first: int
    ) -> Iterator[tuple[Stamp, av.VideoFrame]]:
        """Times always rise: where the clock is absent or jumps back, they run on from before."""
        tick, usual = stream.time_base or _FINEST_TICK, 1 / self.form.rate
        origin, last = self._origin * tick, Stamp(-1, -usual, usual)
        for number, frame in enumerate(frames, first):
            time = last.time + last.duration
            if (ticks := frame.best_effort_timestamp) is not None:
                if ticks * tick - origin > last.time:
                    time = ticks * tick - origin
                elif ticks * tick - origin < last.time - _REORDERING * usual:
                    origin = ticks * tick - time
            last = Stamp(number, time, frame.duration * tick if frame.duration > 0 else usual)
            yield last, frame

    def _upright(self, frame: av.VideoFrame, converter: Converter) -> Planes:
        planes = converter.from_frame(frame, sideways=self._sideways)
        if not self._sideways and self._steps == (1, 1):
            return planes
        down, across = self._steps
        y, u, v = ((p.T if self._sideways else p)[::down, ::across].copy() for p in planes)
        return y, u, v


class _Decoder:
    """Decodes past damage, and counts it."""

    def __init__(self, stream: av.VideoStream) -> None:
        # Threads stay on slices, PyAV's default: with frame threads, one bad packet near the end
        # takes the good frames behind it along.
        self._context = stream.codec_context
        self.faults = 0

    def frames(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        for packet in itertools.chain(packets, [None]):
            try:
                frames = self._context.decode(packet)
            except MemoryError:
                raise
            except av.FFmpegError:
                self.faults += 1
                continue
            self.faults += sum(frame.is_corrupt for frame in frames)
            yield from frames


class _Reach:
    """The stretch of time that the packets read so far cover."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._first: float | None = None

    def add(self, packet: av.Packet) -> None:
        ticks = packet.dts if packet.pts is None else packet.pts
        if ticks is not None:
            tick = float(packet.time_base)
            self._first = ticks * tick if self._first is None else min(self._first, ticks * tick)
            self.seconds = max(self.seconds, (ticks + (packet.duration or 0)) * tick - self._first)


def _packets(
    container: InputContainer, stream: av.VideoStream, reach: _Reach | None = None
) -> Iterator[av.Packet]:
    """The stream's packets, up to the end of the file or to where it stops making sense."""
    # A stream with no duration of its own is measured against the file's, which covers the sound.
    timed = [stream] if stream.duration or reach is None else container.streams
    try:
        for packet in container.demux(*timed):
            if packet.size and reach:
                reach.add(packet)
            if packet.size and packet.stream_index == stream.index:
                yield packet
    except av.InvalidDataError:
        return


def _leap(packets: Iterator[av.Packet], start: int) -> tuple[int, Iterable[av.Packet]]:
    """The number of the last key frame safely before frame `start`, and the packets from it on."""
    held: list[av.Packet] = []
    shown = passed = 0
    for packet in packets:
        if packet.is_keyframe and 0 < shown <= start - _REORDERING:
            held, passed = [], shown
        held.append(packet)
        shown += not packet.is_discard
        if shown > start:
            break
    # Frames stored after a key frame but shown before it depend on what was skipped.
    kept = [p for p in held if not passed or (p.pts or 0) >= (held[0].pts or 0)]
    return passed + len(held) - len(kept), itertools.chain(kept, packets)


def _kind(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def _declared_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """The duration in the header, or 0 if there is none."""
    tick = stream.time_base or 0
    if _kind(container) == "avi":  # FFmpeg shortens an AVI's duration to fit a cut file.
        return float(stream.frames * tick)
    if stream.duration:
        return float(stream.duration * tick)
    # Matroska counts its duration from time 0, not from its first frame.
    return max(0, (container.duration or 0) - (container.start_time or 0)) / av.time_base


def _ends_inside_a_packet(container: InputContainer) -> bool:
    """A transport stream declares no duration, but its packets all have one of three sizes."""
    size = container.size or 0
    return _kind(container) == "mpegts" and all(size % packet for packet in (188, 192, 204))


def _orientation(frame: av.VideoFrame) -> tuple[bool, tuple[int, int]]:
    """Whether to transpose a stored picture, and then the steps (1 or -1) of rows and columns."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, (1, 1)
    # The stored pixel (x, y) is displayed at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    sideways = abs(b) > abs(a)
    down, across = (b, c) if sideways else (d, a)
    return sideways, (-1 if down < 0 else 1, -1 if across < 0 else 1)


def _fraction(ratio: Any) -> Fraction:
    """PyAV's own ratios overflow at 32 bits, and cannot be rounded."""
    return Fraction(ratio.numerator, ratio.denominator)


def _format(stream: av.VideoStream, frame: av.VideoFrame, sideways: bool) -> Format:
    rate = _fraction(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
    aspect = _fraction(stream.sample_aspect_ratio or 1)
    is_yuv = not (frame.format.is_rgb or frame.format.has_palette or frame.colorspace == RGB_MATRIX)
    return Format(
        width=frame.height if sideways else frame.width,
        height=frame.width if sideways else frame.height,
        rate=rate,
        time_base=max(_fraction(stream.time_base or 0), _FINEST_TICK),
        pixel_aspect=1 / aspect if sideways else aspect,
        full_range=is_yuv and frame.color_range == ColorRange.JPEG,
        matrix=frame.colorspace if is_yuv else BT601,
        primaries=frame.color_primaries,
        transfer=frame.color_trc,
    )
