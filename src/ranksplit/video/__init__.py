"""Background models for video: one that looks ahead, and one that takes a frame at a time."""

from ranksplit.video.frames import Frame
from ranksplit.video.separator import Separated, Separator
from ranksplit.video.settings import Settings

__all__ = ["Frame", "Separated", "Separator", "Settings"]
