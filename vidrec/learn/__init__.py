"""Learning from tags: linear heads, pooling over time, late fusion and calibration."""

from vidrec.learn.calibration import Calibration
from vidrec.learn.fusion import FrameFusion, VideoFusion, fit_fusion_weights
from vidrec.learn.pooling import AttentionPooling, MaxPooling, MeanPooling, Pooling

__all__ = [
    "AttentionPooling",
    "Calibration",
    "FrameFusion",
    "MaxPooling",
    "MeanPooling",
    "Pooling",
    "VideoFusion",
    "fit_fusion_weights",
]
