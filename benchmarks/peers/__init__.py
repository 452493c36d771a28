"""Plain programs that do the same jobs without vidrec."""
