"""Self-contained HTML reports, and pictures of flow, masks and boxes."""

from vidrec.report.boxes import Mark, draw_boxes
from vidrec.report.flow import colour_flow, draw_arrows, flow_legend, flow_scale, with_legend
from vidrec.report.masks import draw_map, draw_mask
from vidrec.report.page import ConceptEntry, Lane, Picture, VideoEntry, polyline, write_page

__all__ = [
    "ConceptEntry",
    "Lane",
    "Mark",
    "Picture",
    "VideoEntry",
    "colour_flow",
    "draw_arrows",
    "draw_boxes",
    "draw_map",
    "draw_mask",
    "flow_legend",
    "flow_scale",
    "polyline",
    "with_legend",
    "write_page",
]
