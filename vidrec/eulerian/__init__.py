"""Eulerian magnification, and measuring what it shows."""
