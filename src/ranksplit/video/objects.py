"""Follows objects from frame to frame, and times how long each stands still."""

import math
from dataclasses import dataclass

import numpy as np

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

# Seconds that a track outlives its object: in the open, and while another object hides it.
_LOST_FOR, _HIDDEN_FOR = 1.0, 5.0
# Boxes are widened by this share of their size before they are compared, so that a small, fast
# object still meets its last position.
_BUFFER = 0.5
_LEAST_OVERLAP = 0.05
# A track seen in fewer frames may be a fragment or a flicker, and does not count as an occluder.
_ESTABLISHED = 5
# An object stands while its centre stays within this share of its size from where it stopped.
# It may stray for a moment, since masks flicker; a halt shorter than the last figure counts as 0.
_STILL_RADIUS, _STRAY_SECONDS, _LEAST_STILL_SECONDS = 0.2, 0.3, 0.5
# The weight of the newest step in a track's velocity.
_AGILITY = 0.3


@dataclass
class Track:
    """One object's history. Times are in seconds and lengths in pixels."""

    number: int
    first_seen: float
    box: Box
    last_seen: float = 0.0
    frames: int = 0
    largest_area: int = 0
    still: float = 0.0
    longest_still: float = 0.0

    def __post_init__(self) -> None:
        self._velocity = (0.0, 0.0)
        self._measured = self._stopped = self._near = self.first_seen
        self._anchor = _centre(self.box)

    def expected(self, time: float) -> Box:
        """Where the object would be if it had kept its velocity."""
        dx, dy = (speed * (time - self._measured) for speed in self._velocity)
        left, top, right, bottom = self.box
        return left + dx, top + dy, right + dx, bottom + dy

    def measure(self, time: float, box: Box) -> None:
        """Take in a box that holds this object alone."""
        (x, y), (last_x, last_y) = _centre(box), _centre(self.box)
        if (elapsed := time - self._measured) > 0:
            weight, (vx, vy) = max(_AGILITY, 1 / max(1, self.frames)), self._velocity
            self._velocity = (
                vx + weight * ((x - last_x) / elapsed - vx),
                vy + weight * ((y - last_y) / elapsed - vy),
            )
        self.box, self._measured = box, time

    def coasts(self, time: float) -> bool:
        """Whether the object was last seen alone recently enough to be followed blind."""
        return time - self._measured <= _HIDDEN_FOR

    def see(self, time: float, area: int) -> None:
        """Count a frame in which the object has a row, and bring `still` up to date."""
        self.last_seen, self.frames = time, self.frames + 1
        self.largest_area = max(self.largest_area, area)
        left, top, right, bottom = box = self.expected(time)
        radius = _STILL_RADIUS * math.sqrt((right - left) * (bottom - top))
        if math.dist(_centre(box), self._anchor) <= radius:
            self._near = time
        elif time - self._near > _STRAY_SECONDS:
            self._anchor, self._stopped, self._near = _centre(box), time, time
        stood = self._near - self._stopped
        self.still = stood if stood >= _LEAST_STILL_SECONDS else 0.0
        self.longest_still = max(self.longest_still, self.still)
        if self.still:
            self._velocity = (0.0, 0.0)


class Tracker:
    """Gives each box a track, by its overlap with where the known objects are expected.

    Objects that touch share one box, which goes to the track that fits it best. Meanwhile all of
    them move on at their last velocity, and take up their own numbers again when they part.

    >>> tracker = Tracker()
    >>> for step in range(3):
    ...     tracks = tracker.update(step / 25, np.array([[4 * step, 0, 4 * step + 20, 10, 200]]))
    >>> tracks[0].number, tracks[0].frames
    (1, 3)
    """

    def __init__(self) -> None:
        self.count = 0
        self._live: list[Track] = []

    def end_all(self) -> None:
        """Forget every object, as at a scene cut."""
        self._live = []

    def update(self, time: float, boxes: np.ndarray) -> list[Track]:
        """The track of each row (left, top, right, bottom, area) of `boxes`."""
        owners: dict[int, Track] = {}
        groups: list[list[Track]] = [[] for _ in boxes]
        if self._live and len(boxes):
            expected = np.array([track.expected(time) for track in self._live])
            owners = self._match(expected, boxes[:, :4])
            covered = _shared_area(expected, boxes[:, :4]) > _area(expected)[:, None] / 2
            placed = {track.number: column for column, track in owners.items()}
            for row, column in np.argwhere(covered).tolist():
                track = self._live[row]
                if track.frames >= _ESTABLISHED and placed.get(track.number, column) == column:
                    groups[column].append(track)
        hidden = {t.number for group in groups for t in group if t.coasts(time)}
        tracks = []
        for column, (left, top, right, bottom, area) in enumerate(boxes.tolist()):
            if column not in owners:
                self.count += 1
                owners[column] = Track(self.count, time, (left, top, right, bottom))
                self._live.append(owners[column])
            track = owners[column]
            if len(groups[column]) < 2 or not track.coasts(time):
                track.measure(time, (left, top, right, bottom))
            track.see(time, area)
            tracks.append(track)
        self._live = [
            t for t in self._live if time - t.last_seen <= _LOST_FOR or t.number in hidden
        ]
        return tracks

    def _match(self, expected: np.ndarray, found: np.ndarray) -> dict[int, Track]:
        """Pairs in order of overlap, established tracks first."""
        ours, theirs = _widened(expected), _widened(found)
        shared = _shared_area(ours, theirs)
        overlap = shared / (_area(ours)[:, None] + _area(theirs) - shared)
        rows, columns = np.nonzero(overlap > _LEAST_OVERLAP)
        trust = np.array([min(track.frames, _ESTABLISHED) for track in self._live])
        order = np.argsort(-overlap[rows, columns] * trust[rows], kind="stable")
        owners, taken = {}, set()
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if row not in taken and column not in owners:
                taken.add(row)
                owners[column] = self._live[row]
        return owners


def _centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _widened(boxes: np.ndarray) -> np.ndarray:
    margin = _BUFFER * (boxes[:, 2:] - boxes[:, :2])
    return np.concatenate([boxes[:, :2] - margin, boxes[:, 2:] + margin], axis=1)


def _shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each box of `first` (rows) shares with each of `second` (columns)."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    sides = np.maximum(np.minimum(first[:, None, 2:], second[:, 2:]) - low, 0)
    return sides[..., 0] * sides[..., 1]
