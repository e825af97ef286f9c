"""The drawings of the street scene: its backdrop, vehicles and people, on a 640 x 360 stage."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

STAGE = (640, 360)
FAR_PAVEMENT, ROAD, NEAR_PAVEMENT = 186, 214, 322
"""Where each strip of ground starts, from the top of the stage."""

_WALLS = ["#b5654a", "#e3d3b4", "#8fa3ad", "#c99a66", "#a65a4c", "#d8c9c0", "#9aa88a"]
_AWNINGS = ["#b23a3a", "#2f6f5e", "#2c5c94", "#c98a24"]
_GLASS, _TYRE = "#27394a", "#15161a"
# Pillow draws hard edges, so everything is drawn this much too large and then reduced.
_OVERSIZE = 3


class _Sheet:
    """A transparent sheet to draw on in stage units, `scale` pixels each."""

    def __init__(self, width: float, height: float, scale: tuple[float, float]) -> None:
        self.scale = np.multiply(scale, _OVERSIZE)
        size = [max(1, round(side)) * _OVERSIZE for side in np.multiply((width, height), scale)]
        self.image = Image.new("RGBA", (size[0], size[1]))
        self.draw = ImageDraw.Draw(self.image)

    def _at(self, points: Sequence[float]) -> list[float]:
        return (np.reshape(points, (-1, 2)) * self.scale).ravel().tolist()

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.draw.rectangle(self._at([x, y, x + width, y + height]), colour)

    def disc(self, x: float, y: float, radius: float, colour: str) -> None:
        self.draw.ellipse(self._at([x - radius, y - radius, x + radius, y + radius]), colour)

    def shape(self, points: Sequence[float], colour: str) -> None:
        self.draw.polygon(self._at(points), colour)

    def stroke(self, points: Sequence[float], width: float, colour: str) -> None:
        self.draw.line(self._at(points), colour, max(1, round(width * self.scale[0])))
        for x, y in np.reshape(points, (-1, 2)):
            self.disc(x, y, width / 2, colour)

    def pixels(self) -> np.ndarray:
        """float32 (h, w, 4): colour from 0 to 255, then opacity from 0 to 1."""
        pixels = np.array(self.image.reduce(_OVERSIZE), np.float32)
        pixels[..., 3] /= 255
        return pixels


def backdrop(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """The empty street, float32 (height, width, 3)."""
    sheet = _Sheet(*STAGE, (width / STAGE[0], height / STAGE[1]))
    for y in range(0, FAR_PAVEMENT, 2):
        sheet.box(0, y, STAGE[0], 2, f"rgb({125 + y // 2},{175 + y // 3},{222 + y // 10})")
    for x in range(-10, STAGE[0], 38):
        sheet.box(x, rng.uniform(14, 60), rng.uniform(26, 40), FAR_PAVEMENT, "#a9bdd0")
    left, number = -20, 0
    while left < STAGE[0]:
        left, number = left + _house(sheet, left, number, rng), number + 1
    _ground(sheet)
    for x in (58, 262, 566):
        _tree(sheet, x, rng)
    for x in (165, 372):
        sheet.stroke([x, 208, x, 118, x + 5, 112, x + 16, 112], 2.2, "#30363d")
        sheet.box(x + 11, 113, 10, 3, "#f4ecc8")
    texture = 1 + 0.02 * _mottle(width, height, 40, rng) + 0.025 * _mottle(width, height, 400, rng)
    return sheet.pixels()[..., :3] * texture[..., None]


def _house(sheet: _Sheet, x: int, number: int, rng: np.random.Generator) -> int:
    bays, floors = int(rng.integers(3, 6)), int(rng.integers(3, 5))
    width, top = 22 * bays + 10, 142 - 27 * floors
    sheet.box(x, top, width, FAR_PAVEMENT - top, _WALLS[number % len(_WALLS)])
    sheet.box(x, top, 1, FAR_PAVEMENT - top, "#5b4c44")
    sheet.box(x - 1, top - 4, width + 2, 4, "#54494a")
    for left in range(x + 10, x + width, 22):
        for y in range(top + 8, 142, 27):
            sheet.box(left - 1.2, y - 1.2, 14.4, 19.4, "#f0ebe0")
            glass = str(rng.choice(["#3d566e", "#4b6a85", "#33485c", "#7f9db5"]))
            sheet.box(left, y, 12, 17, glass)
            sheet.box(left + 5.6, y, 0.8, 17, "#f0ebe0")
            sheet.box(left - 2, y + 18, 16, 1.5, "#6b605a")
    sheet.box(x + 7, 156, width - 34, 25, "#566f80")
    sheet.box(x + width - 21, 156, 13, 30, "#5d4232")
    for stripe, left in enumerate(range(x + 5, x + width - 8, 6)):
        colour = "#f2eee4" if stripe % 2 else _AWNINGS[number % len(_AWNINGS)]
        sheet.box(left, 146, 6, 10, colour)
        sheet.disc(left + 3, 156, 3, colour)
    return width


def _ground(sheet: _Sheet) -> None:
    width, height = STAGE
    sheet.box(0, FAR_PAVEMENT, width, height, "#bdb6aa")
    for x in range(-200, width + 200, 26):
        sheet.stroke([x, FAR_PAVEMENT, x + (x - 320) * 0.55, height], 0.7, "#a39c91")
    for y in (197, 338):
        sheet.box(0, y, width, 0.6, "#a39c91")
    sheet.box(0, ROAD - 4, width, NEAR_PAVEMENT - ROAD + 7, "#d6d1c7")
    sheet.box(0, ROAD - 1.5, width, 2, "#85827c")
    sheet.box(0, ROAD, width, NEAR_PAVEMENT - ROAD, "#63676e")
    for x in (*range(4, 400, 56), 545, 601):
        sheet.box(x, 263, 30, 2.6, "#ecebe4")
    for y in range(ROAD + 5, NEAR_PAVEMENT - 6, 15):
        left, length = 412 + 0.25 * (y - ROAD), 62 + 0.2 * (y - ROAD)
        right = left + length
        sheet.shape([left, y, right, y, right + 3.5, y + 8, left + 2, y + 8], "#e6e5de")


def _tree(sheet: _Sheet, x: float, rng: np.random.Generator) -> None:
    sheet.stroke([x, 204, x, 140], 5, "#54402e")
    for layer, green in enumerate(["#2f5a2e", "#3f7438", "#579145", "#7aad58"]):
        for _ in range(45):
            angle, reach = rng.uniform(0, 2 * math.pi), (27 - 2 * layer) * rng.random() ** 0.5
            across, down = reach * math.cos(angle) - layer, reach * math.sin(angle) - 1.5 * layer
            sheet.disc(x + across, 126 + down, 8 - 1.9 * layer, green)


def _mottle(width: int, height: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    """Smooth unit noise with about `cells` blotches across."""
    coarse = rng.standard_normal((cells * STAGE[1] // STAGE[0], cells), np.float32)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def vehicle(paint: str, van: bool, scale: tuple[float, float]) -> np.ndarray:
    """A car or a van that faces right."""
    sheet = _Sheet(104, 46, scale)
    if van:
        sheet.shape([1, 38, 1, 4, 4, 1, 76, 1, 90, 19, 101, 23, 103, 38], paint)
        sheet.shape([62, 5, 74, 5, 85, 19, 62, 19], _GLASS)
        sheet.box(1, 23, 58, 4, "#c8452f")
        sheet.box(58.5, 3, 0.7, 33, "#40444a")
    else:
        sheet.shape([1, 38, 2, 23, 16, 21, 29, 9, 62, 9, 77, 21, 98, 24, 103, 29, 103, 38], paint)
        sheet.shape([22, 21, 31, 12, 45, 12, 45, 21], _GLASS)
        sheet.shape([48, 21, 48, 12, 61, 12, 72, 21], _GLASS)
        sheet.box(46.2, 22, 0.6, 14, "#30343a")
        sheet.box(50, 24, 5, 1.2, "#e8e8e8")
    sheet.box(1, 35, 102, 3.5, "#2b2d33")
    sheet.box(97, 26, 4.5, 3.5, "#fff3bf")
    sheet.box(1.5, 25, 3.5, 4, "#8f1414")
    for x in (23, 81):
        sheet.disc(x, 37, 8.8, _TYRE)
        sheet.disc(x, 37, 4.8, "#c3c7cd")
        sheet.disc(x, 37, 1.5, "#555a61")
    return sheet.pixels()


def person(coat: str, stride: float, scale: tuple[float, float]) -> np.ndarray:
    """Someone who faces right, with legs `stride` (-1 to 1) of a full step apart."""
    sheet = _Sheet(26, 52, scale)
    step = 8 * stride
    sheet.stroke([13, 15, 13 - 0.8 * step, 29], 3.6, coat)
    for side, trousers in ((-1, "#1d2433"), (1, "#2a3550")):
        foot = 13 + side * step
        sheet.stroke([13, 30, 14 + side * step * 0.6, 39, foot, 48.5], 5, trousers)
        sheet.stroke([foot - 0.5, 50, foot + 2.5, 50], 3, _TYRE)
    sheet.stroke([13, 16, 13, 27], 10.5, coat)
    sheet.stroke([13, 15, 13 + 0.8 * step, 29], 3.6, coat)
    sheet.disc(13 + 0.85 * step, 30.5, 1.8, "#c98f6b")
    sheet.disc(12.8, 5.4, 4.8, "#33241c")
    sheet.disc(14.2, 7, 3.8, "#c98f6b")
    return sheet.pixels()
