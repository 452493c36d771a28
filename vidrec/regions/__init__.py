"""Finding where things are: segments in time, masks of what moves, and likely boxes."""

from vidrec.regions.components import components, largest_box
from vidrec.regions.graph_cut import GraphCut
from vidrec.regions.graph_segments import PixelGraph
from vidrec.regions.grouping import Hierarchy, RegionGraph
from vidrec.regions.inside import inside_map, inside_votes
from vidrec.regions.labelling import SegmenterSettings
from vidrec.regions.moving_objects import MotionSegmenter, Segmented
from vidrec.regions.parsing import parse_moving, parse_still
from vidrec.regions.segments import Segments, Timeline, find_segments
from vidrec.regions.selective_search import SelectiveSearch
from vidrec.regions.superpixels import Superpixels, slic
from vidrec.regions.thresholds import choose_thresholds

__all__ = [
    "GraphCut",
    "Hierarchy",
    "MotionSegmenter",
    "PixelGraph",
    "RegionGraph",
    "Segmented",
    "SegmenterSettings",
    "Segments",
    "SelectiveSearch",
    "Superpixels",
    "Timeline",
    "choose_thresholds",
    "components",
    "find_segments",
    "inside_map",
    "inside_votes",
    "largest_box",
    "parse_moving",
    "parse_still",
    "slic",
]
