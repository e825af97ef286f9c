"""What happened in a clip, in a record whose size does not depend on the clip's length."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ranksplit.io.video_frames import Converter, Format, Stamp
from ranksplit.video import Frame, Separated, render
from ranksplit.video.objects import Track

_TIMELINE_POINTS, _SAMPLES, _LISTED_TRACKS = 1200, 4, 15
# Twice the width at which the report shows a sample, for dense screens.
_SAMPLE_SIDE = 720


class Step(NamedTuple):
    """One frame's result: the model's, and the track of each of its boxes.

    Tracks go on changing with later frames; only their numbers may be read from another thread.
    """

    stamp: Stamp
    separated: Separated
    tracks: list[Track]

    def background(self) -> Frame:
        return self.separated.background()

    def foreground(self) -> Frame:
        out = self.separated
        return render.foreground(out.frame, out.mask, out.boxes)

    def overlay(self) -> Frame:
        out = self.separated
        return render.overlay(out.frame, out.mask, out.boxes, [t.number for t in self.tracks])


@dataclass(frozen=True)
class Sample:
    """One frame and what was made of it, as small uint8 RGB pictures."""

    number: int
    time: float
    overlay: np.ndarray
    background: np.ndarray
    foreground: np.ndarray


class Peaks[Item]:
    """The highest-scoring item of each of at most `most` equal stretches of a stream.

    >>> peaks = Peaks(2)
    >>> for score, item in zip([1, 5, 2, 0, 3, 1], "abcdef"):
    ...     peaks.add(score, item)
    >>> peaks.items
    ['b', 'e']
    """

    def __init__(self, most: int) -> None:
        self._most, self._stretch, self._seen = most, 1, 0
        self._best: list[tuple[float, Item]] = []

    @property
    def items(self) -> list[Item]:
        return [item for _, item in self._best]

    def add(self, score: float, item: Item) -> None:
        if self._seen == self._most * self._stretch:
            pairs = zip(self._best[::2], self._best[1::2], strict=True)
            self._best = [a if a[0] >= b[0] else b for a, b in pairs]
            self._stretch *= 2
        if self._seen % self._stretch == 0:
            self._best.append((score, item))
        elif score > self._best[-1][0]:
            self._best[-1] = (score, item)
        self._seen += 1


class Activity:
    """Takes in a clip's results a frame at a time."""

    def __init__(self) -> None:
        self.frames = self.active_frames = self.cuts = 0
        self.seconds = 0.0
        self._covered = 0.0
        self._timeline: Peaks[tuple[float, float, int]] = Peaks(_TIMELINE_POINTS)
        self._busiest: Peaks[Step] = Peaks(_SAMPLES)
        self._notable: dict[int, Track] = {}

    def add(self, step: Step) -> None:
        stamp, separated, tracks = step
        share = int(separated.boxes[:, 4].sum()) / separated.mask.size
        if not self.frames:
            self._began = stamp.time
        self.frames += 1
        self.active_frames += bool(tracks)
        self.cuts += separated.cut
        self.seconds = float(stamp.time + stamp.duration - self._began)
        self._covered += share
        self._timeline.add(share, (float(stamp.time), share, len(tracks)))
        self._busiest.add(share, step)
        self._notable.update((track.number, track) for track in tracks)
        # A track that is dropped here comes back, with its whole history, if it is seen again.
        if len(self._notable) > 2 * _LISTED_TRACKS + len(tracks):
            self._notable = {track.number: track for track in self.notable_tracks()}

    @property
    def foreground_share(self) -> float:
        """The mean share of a frame that objects cover."""
        return self._covered / self.frames

    def timeline(self) -> np.ndarray:
        """Rows of time, covered share and object count, at the busiest frame of each stretch."""
        return np.array(self._timeline.items)

    def notable_tracks(self) -> list[Track]:
        """Those that stood still longest, then those that stayed longest."""
        ranked = sorted(self._notable.values(), key=lambda t: (-t.longest_still, -t.frames))
        return ranked[:_LISTED_TRACKS]

    def samples(self, form: Format) -> list[Sample]:
        """The busiest frame of each part of the clip."""
        converter, samples = Converter(form), []
        for step in self._busiest.items:
            frames = (step.overlay(), step.background(), step.foreground())
            pictures = (converter.to_rgb(frame, _SAMPLE_SIDE) for frame in frames)
            samples.append(Sample(step.stamp.number, float(step.stamp.time), *pictures))
        return samples
