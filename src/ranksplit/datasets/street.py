"""A rendered street, filmed by a fixed camera, with its true masks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranksplit.datasets import street_art as art
from ranksplit.support.errors import InputError

# Poses in a walking cycle, and the stage units walked from one to the next.
_POSES, _PACE = 12, 2.6
# Actors leave the stage by this much before they come round again; it exceeds the longest.
_WINGS = 130


@dataclass(frozen=True)
class _Actor:
    """Something that crosses the stage again and again. Lengths are in stage units."""

    colour: str
    kind: str
    ground: float
    size: float
    start: float
    speed: float
    stands: tuple[int, int] = (0, 0)
    """The frame at which it stops, and for how many frames."""

    def walked(self, index: int) -> float:
        first, length = self.stands
        return self.speed * (index - min(max(index - first, 0), length))


# From far to near, which is the order of painting. The street is never empty.
_CAST = (
    _Actor("#d9a520", "person", 207, 0.86, 90, 1.3),
    _Actor("#7a3fa0", "person", 210, 0.9, 520, -1.1),
    _Actor("#2364b8", "car", 252, 0.92, 470, -5.2),
    _Actor("#eeeeea", "van", 254, 0.98, 20, -5.2),
    _Actor("#c62b28", "car", 308, 1.15, -40, 6.3),
    _Actor("#e8b021", "car", 306, 1.12, 440, 6.3),
    _Actor("#12866f", "person", 352, 1.3, 215, 1.8, stands=(50, 50)),
)


class StreetScene:
    """A street that is rendered a frame at a time, so that it can be any length.

    Iterating yields (frame, mask) pairs. `street_scene` describes the scene and its arguments.

    Attributes
    ----------
    frames : uint8 (n_frames, height, width, 3)
        All the frames, RGB, rendered on first use.
    masks : bool (n_frames, height, width)
        True on vehicles and people. Their shadows count as background.
    fps : int
        Frames a second.
    """

    fps = 25

    def __init__(
        self, n_frames: int, height: int, width: int, noise: float, random_state: int | None
    ) -> None:
        self.n_frames, self.height, self.width = n_frames, height, width
        rng = np.random.default_rng(random_state)
        self._scale = (width / art.STAGE[0], height / art.STAGE[1])
        self._backdrop = art.backdrop(width, height, rng)
        self._poses = {actor: self._draw(actor) for actor in _CAST}
        # Each frame's noise is a random stretch of one store, far cheaper than a new draw.
        self._noise = rng.standard_normal(2 * self._backdrop.size, np.float32) * np.float32(noise)
        self._offsets = rng.integers(self._backdrop.size, size=n_frames)

    def __len__(self) -> int:
        return self.n_frames

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return map(self.render, range(self.n_frames))

    @cached_property
    def frames(self) -> np.ndarray:
        shape = (self.height, self.width, 3)
        return np.fromiter((frame for frame, _ in self), (np.uint8, shape), self.n_frames)

    @cached_property
    def masks(self) -> np.ndarray:
        return np.array([self.mask(index) for index in range(self.n_frames)])

    def render(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One frame and its true mask."""
        picture = self._backdrop.copy()
        for where, sprite in self._sprites(index):
            picture[where] += sprite[..., 3:] * (sprite[..., :3] - picture[where])
        self._shine(picture, index)
        picture += self._noise[self._offsets[index] :][: picture.size].reshape(picture.shape)
        return _to_bytes(picture), self.mask(index)

    def mask(self, index: int) -> np.ndarray:
        """The true mask of one frame."""
        mask = np.zeros((self.height, self.width), bool)
        for where, sprite in self._sprites(index):
            mask[where] |= sprite[..., 3] > 0.5
        return mask

    def background(self, index: int) -> np.ndarray:
        """The empty street in one frame's light, without noise."""
        picture = self._backdrop.copy()
        self._shine(picture, index)
        return _to_bytes(picture)

    def _shine(self, picture: np.ndarray, index: int) -> None:
        """Daylight swells and fades, and the shade of a cloud drifts across."""
        seconds, across = index / self.fps, np.linspace(0, 1, self.width, dtype=np.float32)
        cloud = np.sin(2.5 * across - 0.55 * seconds) ** 2
        light = (1 + 0.07 * math.sin(0.9 * seconds)) * (1 - 0.13 * cloud)
        picture.reshape(self.height, -1)[:] *= light.repeat(3)

    def _draw(self, actor: _Actor) -> list[np.ndarray]:
        scale = (self._scale[0] * actor.size, self._scale[1] * actor.size)
        if actor.kind == "person":
            strides = np.sin(2 * np.pi * np.arange(_POSES) / _POSES)
            poses = [art.person(actor.colour, stride, scale) for stride in strides]
        else:
            poses = [art.vehicle(actor.colour, actor.kind == "van", scale)]
        return [_with_shadow(pose if actor.speed > 0 else pose[:, ::-1]) for pose in poses]

    def _sprites(self, index: int) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """Each actor in view: its place in the frame, and the part of it that shows."""
        for actor, poses in self._poses.items():
            walked = actor.walked(index)
            sprite = poses[int(abs(walked) / _PACE) % len(poses)]
            x = (actor.start + walked + _WINGS) % (art.STAGE[0] + 2 * _WINGS) - _WINGS
            left = round(x * self._scale[0])
            top = max(0, round((actor.ground + 4) * self._scale[1]) - len(sprite))
            sprite = sprite[: self.height - top, max(0, -left) : max(0, self.width - left)]
            rows, columns, left = *sprite.shape[:2], max(0, left)
            if sprite.size:
                yield (slice(top, top + rows), slice(left, left + columns)), sprite


def _with_shadow(sprite: np.ndarray) -> np.ndarray:
    """The sprite over a soft black ellipse, which stays under half opaque and so off the mask."""
    drop = max(1, len(sprite) // 14)
    sprite = np.pad(sprite, ((0, drop), (0, 0), (0, 0)))
    down = (np.arange(len(sprite))[:, None] - len(sprite) + 1.5 * drop) / (1.5 * drop)
    across = np.linspace(-1, 1, sprite.shape[1])
    shade = 0.3 * np.clip(2 * (1 - down**2 - across**2), 0, 1)
    opacity = sprite[..., 3] + shade * (1 - sprite[..., 3])
    sprite[..., :3] *= (sprite[..., 3] / np.maximum(opacity, 1e-6))[..., None]
    sprite[..., 3] = opacity
    return sprite


def _to_bytes(picture: np.ndarray) -> np.ndarray:
    picture += 0.5
    return np.clip(picture, 0, 255, out=picture).astype(np.uint8)


def street_scene(
    n_frames: int = 150,
    height: int = 270,
    width: int = 480,
    *,
    noise: float = 2.0,
    random_state: int | None = 0,
) -> StreetScene:
    """Render a street seen by a fixed camera, with the true mask of every frame.

    Cars and people cross a textured street and cast shadows, while the daylight changes and a
    cloud's shade drifts by. No frame is empty, and one person stands still from frame 50 to 100.

    Parameters
    ----------
    n_frames, height, width
        The clip's length and size. The scene is stretched to fit; it is drawn for 16:9.
    noise
        The standard deviation of the sensor's noise, in grey levels.
    random_state
        The seed of the houses, the texture and the noise.

    Returns
    -------
    StreetScene

    Examples
    --------
    >>> scene = street_scene(10, 90, 160)
    >>> scene.frames.shape, scene.masks.shape
    ((10, 90, 160, 3), (10, 90, 160))
    """
    if min(n_frames, height, width) < 1 or not 0 <= noise < math.inf:
        raise InputError("n_frames, height and width must be at least 1, and noise at least 0.")
    return StreetScene(n_frames, height, width, noise, random_state)
