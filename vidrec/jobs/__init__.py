"""Whole jobs: the processes, the output folder, and the stages in their order."""
