"""Measures of ranking, of timing, of flow and of masks."""

from vidrec.metrics.flow import end_point_error, end_point_errors
from vidrec.metrics.geometry import mask_boxes
from vidrec.metrics.inferred import inferred_average_precision
from vidrec.metrics.masks import boundary_f, corloc, davis_mean, jaccard, wrong_pixels
from vidrec.metrics.ranking import accuracy, average_precision
from vidrec.metrics.temporal import temporal_average_precision

__all__ = [
    "accuracy",
    "average_precision",
    "boundary_f",
    "corloc",
    "davis_mean",
    "end_point_error",
    "end_point_errors",
    "inferred_average_precision",
    "jaccard",
    "mask_boxes",
    "temporal_average_precision",
    "wrong_pixels",
]
