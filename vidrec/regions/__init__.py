"""Finding where in time a concept shows."""

from vidrec.regions.segments import Segments, Timeline, find_segments
from vidrec.regions.thresholds import choose_thresholds

__all__ = ["Segments", "Timeline", "choose_thresholds", "find_segments"]
