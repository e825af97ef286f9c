"""A report as a list of blocks, rendered to one HTML file that loads nothing else."""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

import ranksplit
from ranksplit.report.charts import Chart
from ranksplit.support.files import REPORT


@dataclass(frozen=True)
class Picture:
    """A uint8 image, (h, w) or (h, w, 3), with its caption.

    A `photo` is stored as JPEG; anything else as PNG, with its pixels left sharp. `stretch`
    fills a fixed frame whatever the image's shape, which suits heat maps. `rows` name each row of
    pixels, and `ticks` are spread evenly along the bottom.
    """

    pixels: np.ndarray
    caption: str
    photo: bool = False
    stretch: bool = False
    rows: Sequence[str] = ()
    ticks: Sequence[str] = ()

    @property
    def address(self) -> str:
        """The image as a data URI, at most 1280 pixels a side."""
        image, stored = Image.fromarray(self.pixels), io.BytesIO()
        image.thumbnail((1280, 1280))
        kind = "jpeg" if self.photo else "png"
        image.save(stored, kind, quality=85, compress_level=3)
        return f"data:image/{kind};base64,{base64.b64encode(stored.getvalue()).decode()}"


class Page:
    """Collects blocks in reading order. All text is escaped when it is rendered."""

    def __init__(self, title: str, subject: str) -> None:
        self.title, self.subject = title, subject
        self.blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self.blocks.append(("heading", text))

    def text(self, text: str) -> None:
        self.blocks.append(("text", text))

    def notice(self, text: str, *, ok: bool = False) -> None:
        """A highlighted line: a warning, or with `ok` a check that passed."""
        self.blocks.append(("notice", (text, ok)))

    def facts(self, facts: Mapping[str, Any]) -> None:
        """A row of headline figures."""
        self.blocks.append(("facts", facts))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        self.blocks.append(("table", (header, list(rows))))

    def pictures(self, *pictures: Picture) -> None:
        """Pictures side by side."""
        self.blocks.append(("pictures", pictures))

    def charts(self, *charts: Chart) -> None:
        """Charts side by side."""
        self.blocks.append(("charts", charts))

    def write(self, folder: Path) -> None:
        """Write report.html into `folder`."""
        environment = Environment(
            loader=PackageLoader("ranksplit.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["show"] = _show
        template = environment.get_template("page.html")
        html = template.render(page=self, version=ranksplit.__version__)
        (folder / REPORT).write_text(html, encoding="utf-8", errors="replace")


def _show(value: Any) -> str:
    if isinstance(value, float | np.floating):
        value = float(value)
        if math.isnan(value):
            return ""
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if value is None else str(value)
