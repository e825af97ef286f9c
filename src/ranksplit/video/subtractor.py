"""Background subtraction one frame at a time, for an OpenCV loop."""

import numpy as np

from ranksplit.support.errors import InputError
from ranksplit.video.frames import from_image, to_image
from ranksplit.video.grid import Grid
from ranksplit.video.live import Live
from ranksplit.video.settings import Settings
from ranksplit.video.watcher import Separated, check_size


class BackgroundSubtractor:
    """Finds the objects in each frame from a fixed camera, using earlier frames only.

    It can stand in for OpenCV's ``createBackgroundSubtractorMOG2()``. Its masks need no cleaning,
    and shadows count as background.

    Parameters
    ----------
    threshold
        How far from the background a pixel must be, in units of its own noise (5 by default).
    min_area
        Objects of fewer pixels are dropped. The default grows with the size of the frames.
    keep_largest
        Keep only this many objects in each frame.
    rank
        The number of pictures that are mixed to make a frame's background (4 by default).
    region
        Boolean (h, w): objects are looked for where it is True.
    background
        A picture of the empty scene to start from. Without one, the first frame is the start.
    grey
        Ignore colour.

    Examples
    --------
    >>> scene = np.random.default_rng(0).integers(90, 110, (60, 80, 3), np.uint8)
    >>> subtractor = BackgroundSubtractor()
    >>> for _ in range(5):
    ...     mask = subtractor.apply(scene)
    >>> frame = scene.copy()
    >>> frame[20:40, 30:40] = (0, 0, 255)
    >>> mask = subtractor.apply(frame)
    >>> int(mask[30, 35]), int(mask[5, 5])
    (255, 0)
    """

    def __init__(
        self,
        *,
        threshold: float | None = None,
        min_area: int | None = None,
        keep_largest: int | None = None,
        rank: int | None = None,
        region: np.ndarray | None = None,
        background: np.ndarray | None = None,
        grey: bool = False,
    ) -> None:
        self._settings = Settings(
            threshold=threshold,
            min_area=min_area,
            keep_largest=keep_largest,
            rank=rank,
            region=None if region is None else np.array(region, bool),
            background=None if background is None else from_image(_checked(background)),
            grey=grey,
            live=True,
        )
        self._live: Live | None = None
        self._last: Separated | None = None

    def apply(
        self, image: np.ndarray, fgmask: np.ndarray | None = None, learningRate: float = -1
    ) -> np.ndarray:
        """Return the next frame's mask: (h, w) of uint8, 255 on objects and 0 elsewhere.

        Parameters
        ----------
        image
            (h, w) grey or (h, w, 3) BGR, of uint8. A frame of another size starts a new model.
        fgmask
            An array to write the mask into, used if its shape and dtype fit, as in OpenCV.
        learningRate
            0 leaves the background as it is, and 1 starts afresh from this frame. With any other
            value the model chooses its own rates.
        """
        image = _checked(image)
        if self._live is None or self._live.grid.size != image.shape[:2] or learningRate >= 1:
            grid = Grid(image.shape[:2])
            if self._settings.region is not None:
                check_size("The region of interest", self._settings.region, grid)
            self._live = Live(grid, self._settings)
            if learningRate >= 1:
                self._live.watcher = None
        self._last = self._live.step(from_image(image), learn=learningRate != 0)
        self._colour = image.ndim == 3
        return _into(fgmask, self._last.mask)

    def getBackgroundImage(self, backgroundImage: np.ndarray | None = None) -> np.ndarray | None:
        """The last frame without its objects, BGR or grey like it; None before the first frame."""
        if self._last is None:
            return None
        image = to_image(self._last.background())
        return _into(backgroundImage, image if self._colour else image[..., 1].copy())

    def clear(self) -> None:
        """Forget every frame seen so far."""
        self._live = self._last = None


def _checked(image: np.ndarray) -> np.ndarray:
    """The picture as (h, w) or (h, w, 3), without any alpha channel."""
    if image is None:
        raise InputError("The frame is None: stop the loop when the capture returns no frame.")
    image = np.asarray(image)
    if image.dtype != np.uint8:
        raise InputError(f"A frame must be uint8, not {image.dtype}: scale it to 0..255 and cast.")
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise InputError(f"A frame must be (h, w) grey or (h, w, 3) BGR, not {image.shape}.")
    if image.ndim == 2:
        return image
    return image[..., 0] if image.shape[2] == 1 else image[..., :3]


def _into(out: np.ndarray | None, result: np.ndarray) -> np.ndarray:
    if isinstance(out, np.ndarray) and (out.shape, out.dtype) == (result.shape, result.dtype):
        out[...] = result
        return out
    return result
