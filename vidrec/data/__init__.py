"""Data sets: their layouts, checks and splits, and the frames drawn from them."""
