"""Geometry for the reports' inline SVG charts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_HEIGHT, _LEFT, _TOP, _BOTTOM = 230, 64, 10, 38
_MOST_POINTS = 1200


@dataclass(frozen=True)
class Chart:
    """Named series against one x axis, which counts from 1 unless `x` is given.

    `spans` are x ranges to shade, `level` is a dashed horizontal line, and `x_text` turns an x
    value into its label. A `wide` chart fills the page; others fit two to a row.
    """

    title: str
    series: Mapping[str, ArrayLike]
    x: ArrayLike | None = None
    x_label: str = ""
    log: bool = False
    wide: bool = False
    spans: Sequence[tuple[float, float]] = field(default_factory=tuple)
    level: float | None = None
    x_text: Callable[[float], str] = "{:.8g}".format

    def layout(self) -> dict[str, Any]:
        """Everything the template draws, in pixels."""
        width = 1040 if self.wide else 510
        right, floor = width - 36, _HEIGHT - _BOTTOM
        lines = {name: self._points(values) for name, values in self.series.items()}
        level = self._scaled([] if self.level is None else [self.level])
        x_range = _extent([x for x, _ in lines.values()])
        y_range = _extent([level, *(y for _, y in lines.values())])

        def across(x: Any) -> Any:
            return np.interp(x, x_range, (_LEFT, right)).round(1)

        def up(y: Any) -> Any:
            return np.interp(y, y_range, (floor, _TOP)).round(1)

        def y_text(y: float) -> str:
            return f"{10**y:.2g}" if self.log else f"{y:.6g}"

        return {
            "width": width,
            "height": _HEIGHT,
            "box": (_LEFT, _TOP, right, floor),
            "paths": {name: _path(across(x), up(y)) for name, (x, y) in lines.items()},
            "x_ticks": [(across(x), self.x_text(x)) for x in _ticks(*x_range, self.x is None)],
            "y_ticks": [(up(y), y_text(y)) for y in _ticks(*y_range, self.log)],
            "spans": [(across(a), max(1.5, across(b) - across(a))) for a, b in self.spans],
            "levels": up(level[np.isfinite(level)]),
        }

    def _scaled(self, values: ArrayLike) -> np.ndarray:
        y = np.asarray(values, float)
        y = np.where(np.isfinite(y), y, np.nan)
        return np.log10(np.where(y > 0, y, np.nan)) if self.log else y

    def _points(self, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        y = self._scaled(values)
        x = np.arange(1.0, len(y) + 1) if self.x is None else np.asarray(self.x, float)[: len(y)]
        if len(y) <= _MOST_POINTS:
            return x, y
        # Each stretch keeps its lowest and highest value, so that no spike is thinned away.
        starts = np.linspace(0, len(y), _MOST_POINTS // 2, endpoint=False).astype(int)
        extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
        return x[starts].repeat(2), extremes.ravel()


def _extent(arrays: list[np.ndarray]) -> tuple[float, float]:
    values = np.concatenate([np.empty(0), *arrays])
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
    margin = 0.0 if high > low else abs(low) / 2 or 1.0
    return low - margin, high + margin


def _ticks(low: float, high: float, whole: bool) -> np.ndarray:
    rough = (high - low) / 5
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = max(steps[np.searchsorted(steps[:-1], rough)], whole and high - low >= 1)
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


def _path(x: np.ndarray, y: np.ndarray) -> str:
    """A path that lifts the pen at NaN. The `h0` makes a lone point show as a dot."""
    drawn = np.isfinite(x) & np.isfinite(y)
    joined = np.r_[False, drawn[:-1]][: len(drawn)]
    points = zip(x[drawn], y[drawn], joined[drawn], strict=True)
    return "".join(f"L{a:g} {b:g}" if join else f"M{a:g} {b:g}h0" for a, b, join in points)
