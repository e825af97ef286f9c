"""Odd cells, rows and columns of a table, and models that score new rows."""

from ranksplit.anomalies.labels import LabelledThreshold, choose_threshold
from ranksplit.anomalies.model import AnomalyModel, find_anomalies
from ranksplit.anomalies.result import Anomalies, Event

__all__ = [
    "Anomalies",
    "AnomalyModel",
    "Event",
    "LabelledThreshold",
    "choose_threshold",
    "find_anomalies",
]
