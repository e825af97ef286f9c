"""Filling gaps while ignoring corrupt entries.

`front` picks one of three fits: `tables` for a dense table, `series` for a time series, and
`ratings` for sparse ratings. `tuning` holds the loop that they share.
"""

from ranksplit.completion.fakes import FakeGroup
from ranksplit.completion.front import complete, complete_ratings
from ranksplit.completion.result import Completion, Recommendations, Suspects

__all__ = ["Completion", "FakeGroup", "Recommendations", "Suspects", "complete", "complete_ratings"]
