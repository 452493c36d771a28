"""Scoring boxes, and linking them over time."""
