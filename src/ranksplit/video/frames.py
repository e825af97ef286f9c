"""A picture as video decoders deliver it, and its conversion from and to OpenCV's arrays."""

from typing import NamedTuple

import numpy as np

from ranksplit.support.jit import jit

BLACK, NO_COLOUR = 16, 128


class Frame(NamedTuple):
    """YUV 4:2:0 planes of uint8 in video range (black is 16, white 235, no colour 128).

    `y` is (h, w); `u` and `v` are (ceil(h / 2), ceil(w / 2)).
    """

    y: np.ndarray
    u: np.ndarray
    v: np.ndarray


def frozen(array: np.ndarray) -> np.ndarray:
    """A contiguous read-only view, so that kernels are compiled for one kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def from_image(image: np.ndarray) -> Frame:
    """Convert an (h, w) grey or (h, w, 3) BGR picture of uint8 by ITU-R BT.601."""
    height, width = image.shape[:2]
    y = np.empty((height, width), np.uint8)
    chroma = np.empty((2, (height + 1) // 2, (width + 1) // 2), np.uint8)
    if image.ndim == 2:
        _grey_to_luma(frozen(image).reshape(-1), y.reshape(-1))
        chroma[:] = NO_COLOUR
    else:
        if image.strides[1:] != (3, 1) and abs(image.strides[1]) <= 4:
            # Such as frame[..., ::-1], which NumPy would copy three bytes at a time.
            image = np.stack([image[..., channel] for channel in range(3)], axis=2)
        line = np.empty(3 * width + 3, np.uint16)
        _bgr_to_planes(frozen(image).reshape(height, -1), y, chroma, line)
    return Frame(y, chroma[0], chroma[1])


def to_image(frame: Frame) -> np.ndarray:
    """The (h, w, 3) BGR picture that `from_image` would turn into `frame`."""
    height, width = frame.y.shape
    image = np.empty((height, width, 3), np.uint8)
    # Times 257, a byte fills both halves of a word.
    u, v = (
        np.multiply(plane, 257, dtype=np.uint16, order="C").view(np.uint8) for plane in frame[1:]
    )
    _planes_to_bgr(frozen(frame.y), u, v, image.reshape(height, -1))
    return image


@jit
def _grey_to_luma(grey: np.ndarray, y: np.ndarray) -> None:
    for i in range(len(grey)):
        y[i] = np.uint16(220 * grey[i] + 4224) >> 8


@jit
def _bgr_to_planes(bgr: np.ndarray, y: np.ndarray, chroma: np.ndarray, line: np.ndarray) -> None:
    """`line` sums each pair of rows. Coefficients are in 256ths."""
    height, width = y.shape
    for pair in range(chroma.shape[1]):
        top, low = 2 * pair, min(2 * pair + 1, height - 1)
        for x in range(3 * width):
            line[x] = bgr[top, x] + bgr[low, x]
        for x in range(3):
            line[3 * width + x] = line[3 * width - 3 + x]
        for row in range(top, low + 1):
            for x in range(width):
                b, g, r = bgr[row, 3 * x], bgr[row, 3 * x + 1], bgr[row, 3 * x + 2]
                y[row, x] = np.uint16(25 * b + 129 * g + 66 * r + 4224) >> 8
        for x in range(chroma.shape[2]):
            blue = np.uint16(line[6 * x] + line[6 * x + 3])
            green = np.uint16(line[6 * x + 1] + line[6 * x + 4])
            red = np.uint16(line[6 * x + 2] + line[6 * x + 5])
            chroma[0, pair, x] = np.int32(112 * blue - 74 * green - 38 * red + 131584) >> 10
            chroma[1, pair, x] = np.int32(112 * red - 94 * green - 18 * blue + 131584) >> 10


@jit
def _planes_to_bgr(y: np.ndarray, u: np.ndarray, v: np.ndarray, bgr: np.ndarray) -> None:
    """`u` and `v` are as wide as `y`, and half as high."""
    low, high = np.int32(0), np.int32(255)
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            luma = 298 * (y[i, j] - BLACK) + 128
            blue, red = u[i >> 1, j] - NO_COLOUR, v[i >> 1, j] - NO_COLOUR
            b, g, r = luma + 516 * blue, luma - 100 * blue - 208 * red, luma + 409 * red
            bgr[i, 3 * j] = min(max(np.int32(np.int32(b) >> 8), low), high)
            bgr[i, 3 * j + 1] = min(max(np.int32(np.int32(g) >> 8), low), high)
            bgr[i, 3 * j + 2] = min(max(np.int32(np.int32(r) >> 8), low), high)
