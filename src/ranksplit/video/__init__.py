"""Background models for video: one that looks ahead, and one that takes a frame at a time."""

from ranksplit.video.frames import Frame
from ranksplit.video.separator import Separator
from ranksplit.video.settings import Settings
from ranksplit.video.subtractor import BackgroundSubtractor
from ranksplit.video.watcher import Separated

__all__ = ["BackgroundSubtractor", "Frame", "Separated", "Separator", "Settings"]
