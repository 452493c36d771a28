"""Backbones, augmentation and local descriptors."""

from vidrec.features.backbone import Backbone, Features, Preprocessing
from vidrec.features.dense import DenseFeatures
from vidrec.features.local import Descriptor, Local
from vidrec.features.maps import MapDescriptors
from vidrec.features.sift import DenseSift

__all__ = [
    "Backbone",
    "DenseFeatures",
    "DenseSift",
    "Descriptor",
    "Features",
    "Local",
    "MapDescriptors",
    "Preprocessing",
]
