"""Kernels that know no method."""
