"""Eulerian magnification, and measuring what it shows."""

from vidrec.eulerian.bands import check_band
from vidrec.eulerian.filters import BandPass, Butterworth, Filter, Ideal, IIRDifference
from vidrec.eulerian.linear import LinearColour, LinearMotion
from vidrec.eulerian.magnifier import Magnifier
from vidrec.eulerian.riesz import PhaseMotion, riesz_pyramid

__all__ = [
    "BandPass",
    "Butterworth",
    "Filter",
    "IIRDifference",
    "Ideal",
    "LinearColour",
    "LinearMotion",
    "Magnifier",
    "PhaseMotion",
    "check_band",
    "riesz_pyramid",
]
