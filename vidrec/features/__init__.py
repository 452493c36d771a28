"""Backbones and augmentation."""

from vidrec.features.backbone import Backbone, Features, Preprocessing
from vidrec.features.dense import DenseFeatures

__all__ = ["Backbone", "DenseFeatures", "Features", "Preprocessing"]
