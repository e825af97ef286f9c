"""Separates frames as they come, across scene cuts."""

from ranksplit.video.cuts import Cuts, Look
from ranksplit.video.frames import Frame
from ranksplit.video.grid import ZERO, Grid
from ranksplit.video.scene import LEARNED
from ranksplit.video.settings import Settings
from ranksplit.video.watcher import Separated, Watcher


class Live:
    """The model that never looks ahead."""

    def __init__(self, grid: Grid, settings: Settings) -> None:
        self.grid, self.settings = grid, settings
        self.learned = LEARNED if settings.rank is None else settings.rank - 1
        self.watcher: Watcher | None = None
        if settings.background is not None:
            self.watcher = Watcher.given(grid, settings.background, settings, self.learned)
        self._cuts = Cuts(grid)
        self._former: tuple[Look, Watcher | None] | None = None

    def step(self, frame: Frame, *, learn: bool = True) -> Separated:
        """Separate the next frame."""
        cells = self.grid.shrink(frame)
        last = self._cuts.look
        cut = learn and self._cuts.at(cells)
        if last is not None and cut:
            # After a flash or a dropout the old scene comes back, and its model with it.
            former, self._former = self._former, None if last.plain else (last, self.watcher)
            self.watcher = (
                former[1] if former and not former[0].differs(Look(self.grid, cells)) else None
            )
        if self.watcher is None or (learn and self.watcher.lost):
            self.watcher = Watcher(self.grid, cells - ZERO, self.settings, self.learned)
        result = self.watcher.step(frame, cells, learn=learn)
        result.cut = cut
        return result
