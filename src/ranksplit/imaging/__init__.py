"""Stacks of pictures of one thing: aligning them, finding their damage and repairing it."""

from ranksplit.imaging.restoration import Restoration, restore

__all__ = ["Restoration", "restore"]
