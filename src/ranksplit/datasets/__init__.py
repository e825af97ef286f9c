"""Problems whose truth is known: planted matrices and ratings, and a rendered street."""

from ranksplit.datasets.matrices import Planted, candes, planted
from ranksplit.datasets.ratings import planted_ratings
from ranksplit.datasets.street import StreetScene, street_scene

__all__ = ["Planted", "StreetScene", "candes", "planted", "planted_ratings", "street_scene"]
