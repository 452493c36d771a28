"""Eulerian magnification, and measuring what it shows."""

from vidrec.eulerian.bands import check_band
from vidrec.eulerian.displacement import Displacement
from vidrec.eulerian.filters import BandPass, Butterworth, Filter, Ideal, IIRDifference
from vidrec.eulerian.linear import LinearColour, LinearMotion
from vidrec.eulerian.magnifier import Magnifier
from vidrec.eulerian.periodic import Periodic, choose
from vidrec.eulerian.pulse import PulseMeter
from vidrec.eulerian.riesz import PhaseMotion, riesz_pyramid
from vidrec.eulerian.spectra import Spectra
from vidrec.eulerian.survey import Survey

__all__ = [
    "BandPass",
    "Butterworth",
    "Displacement",
    "Filter",
    "IIRDifference",
    "Ideal",
    "LinearColour",
    "LinearMotion",
    "Magnifier",
    "Periodic",
    "PhaseMotion",
    "PulseMeter",
    "Spectra",
    "Survey",
    "check_band",
    "choose",
    "riesz_pyramid",
]
