"""Optical flow: ``flow(a, b)`` is where each pixel of ``a`` lies in ``b``, minus where it is."""
