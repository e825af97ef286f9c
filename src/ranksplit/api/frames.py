"""Data frames in and out."""

from ranksplit.support.frames import Labels, unwrap

__all__ = ["Labels", "unwrap"]
