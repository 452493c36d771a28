"""Self-contained HTML reports."""

from vidrec.report.page import ConceptEntry, Lane, Picture, VideoEntry, polyline, write_page

__all__ = ["ConceptEntry", "Lane", "Picture", "VideoEntry", "polyline", "write_page"]
