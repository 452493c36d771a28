"""What changes between frames."""

from vidrec.motion.boundaries import flow_gradient, motion_boundaries
from vidrec.motion.camera import (
    AffineCamera,
    Camera,
    HomographyCamera,
    StillCamera,
    camera_flow,
    independent_motion,
)
from vidrec.motion.flow.base import Flow, checked_flow, flow_both_ways, occlusions, resize_flow
from vidrec.motion.flow.lucas_kanade import LucasKanade
from vidrec.motion.flow.points import Tracked, track_points
from vidrec.motion.flow.raft import Raft
from vidrec.motion.flow.variational import VariationalFlow, fast_flow
from vidrec.motion.lock import ViewLock
from vidrec.motion.registration import KeyFrame
from vidrec.motion.shots import ShotDetector, colour_histograms, histogram_distance
from vidrec.motion.stabilise import Stabiliser
from vidrec.ops.sampling import warp

__all__ = [
    "AffineCamera",
    "Camera",
    "Flow",
    "HomographyCamera",
    "KeyFrame",
    "LucasKanade",
    "Raft",
    "ShotDetector",
    "Stabiliser",
    "StillCamera",
    "Tracked",
    "VariationalFlow",
    "ViewLock",
    "camera_flow",
    "checked_flow",
    "colour_histograms",
    "fast_flow",
    "flow_both_ways",
    "flow_gradient",
    "histogram_distance",
    "independent_motion",
    "motion_boundaries",
    "occlusions",
    "resize_flow",
    "track_points",
    "warp",
]
