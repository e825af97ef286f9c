"""scikit-learn estimators. This is the only package that imports scikit-learn."""

from ranksplit.estimators.anomaly_detector import AnomalyDetector
from ranksplit.estimators.robust_pca import RobustPCA

__all__ = ["AnomalyDetector", "RobustPCA"]
