"""What changes between frames."""

from vidrec.motion.shots import ShotDetector, colour_histograms, histogram_distance

__all__ = ["ShotDetector", "colour_histograms", "histogram_distance"]
