"""Measures of ranking and of timing."""

from vidrec.metrics.inferred import inferred_average_precision
from vidrec.metrics.ranking import accuracy, average_precision
from vidrec.metrics.temporal import temporal_average_precision

__all__ = [
    "accuracy",
    "average_precision",
    "inferred_average_precision",
    "temporal_average_precision",
]
