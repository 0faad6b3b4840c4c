"""The covariance of a tall matrix that is streamed, and the steps that build on it."""

from apps.xtx.components import Components, Projection
from apps.xtx.covariance import Covariance, covariance
from apps.xtx.regression import ConditionWarning, Fit, Regression

__all__ = [
    "Components",
    "ConditionWarning",
    "Covariance",
    "Fit",
    "Projection",
    "Regression",
    "covariance",
]
