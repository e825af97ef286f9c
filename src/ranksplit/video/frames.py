"""A picture as video decoders deliver it."""

from typing import NamedTuple

import numpy as np


class Frame(NamedTuple):
    """YUV 4:2:0 planes of uint8 in video range (black is 16, white 235, no colour 128).

    `y` is (h, w); `u` and `v` are (ceil(h / 2), ceil(w / 2)).
    """

    y: np.ndarray
    u: np.ndarray
    v: np.ndarray
