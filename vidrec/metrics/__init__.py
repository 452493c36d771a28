"""Measures of ranking, of timing, of flow, of masks and of boxes."""

from vidrec.metrics.boxes import (
    Boxes,
    box_average_precision,
    class_corloc,
    match_boxes,
    trecvid_localization,
    tube_average_precision,
)
from vidrec.metrics.flow import end_point_error, end_point_errors
from vidrec.metrics.geometry import mask_boxes
from vidrec.metrics.inferred import inferred_average_precision
from vidrec.metrics.masks import boundary_f, corloc, davis_mean, jaccard, wrong_pixels
from vidrec.metrics.matching import box_overlap
from vidrec.metrics.proposals import average_best_overlap, best_overlaps, mabo, proposal_recall
from vidrec.metrics.ranking import accuracy, average_precision
from vidrec.metrics.temporal import temporal_average_precision

__all__ = [
    "Boxes",
    "accuracy",
    "average_best_overlap",
    "average_precision",
    "best_overlaps",
    "boundary_f",
    "box_average_precision",
    "box_overlap",
    "class_corloc",
    "corloc",
    "davis_mean",
    "end_point_error",
    "end_point_errors",
    "inferred_average_precision",
    "jaccard",
    "mabo",
    "mask_boxes",
    "match_boxes",
    "proposal_recall",
    "temporal_average_precision",
    "trecvid_localization",
    "tube_average_precision",
    "wrong_pixels",
]
