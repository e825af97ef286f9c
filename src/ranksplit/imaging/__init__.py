"""Stacks of pictures of one thing: aligning them, finding their damage and repairing it."""
