"""Scoring boxes, and linking them over time."""

from vidrec.localize.examples import Example
from vidrec.localize.localizer import Found, Localizer, LocalizerSettings
from vidrec.localize.training import fit_localizer

__all__ = ["Example", "Found", "Localizer", "LocalizerSettings", "fit_localizer"]
