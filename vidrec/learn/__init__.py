"""Learning from tags: linear heads, SVMs, pooling over time, late fusion and calibration."""

from vidrec.learn.calibration import Calibration
from vidrec.learn.fusion import FrameFusion, VideoFusion, fit_fusion_weights
from vidrec.learn.kernels import chi2_distance, chi2_kernel, exp_chi2_kernel, intersection_kernel
from vidrec.learn.pooling import AttentionPooling, MaxPooling, MeanPooling, Pooling
from vidrec.learn.svm import LinearSvm, fit_svm, solve_dual

__all__ = [
    "AttentionPooling",
    "Calibration",
    "FrameFusion",
    "LinearSvm",
    "MaxPooling",
    "MeanPooling",
    "Pooling",
    "VideoFusion",
    "chi2_distance",
    "chi2_kernel",
    "exp_chi2_kernel",
    "fit_fusion_weights",
    "fit_svm",
    "intersection_kernel",
    "solve_dual",
]
