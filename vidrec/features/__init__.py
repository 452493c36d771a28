"""Backbones and augmentation."""

from vidrec.features.backbone import Backbone, Features, Preprocessing

__all__ = ["Backbone", "Features", "Preprocessing"]
