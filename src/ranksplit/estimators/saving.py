"""The part of a saved estimator that every estimator has: parameters and input columns."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted


def common_fields(estimator: BaseEstimator) -> dict[str, Any]:
    check_is_fitted(estimator)
    names = getattr(estimator, "feature_names_in_", None)
    return {
        "parameters": {name: _plain(value) for name, value in estimator.get_params().items()},
        "n_features_in": estimator.n_features_in_,
        "feature_names_in": None if names is None else names.tolist(),
        "output": getattr(estimator, "_sklearn_output_config", {}).get("transform"),
    }


def restored[Estimator: BaseEstimator](kind: type[Estimator], fields: dict[str, Any]) -> Estimator:
    estimator = kind(**fields["parameters"])
    estimator.n_features_in_ = fields["n_features_in"]
    if fields["feature_names_in"] is not None:
        estimator.feature_names_in_ = np.array(fields["feature_names_in"], object)
    if fields["output"]:
        estimator.set_output(transform=fields["output"])
    return estimator


def _plain(value: Any) -> Any:
    """A parameter as JSON holds it. A random generator's state matters only to the next fit."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None
    return value.item() if isinstance(value, np.generic) else value
