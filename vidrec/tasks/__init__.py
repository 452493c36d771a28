"""Lightning modules that join methods into jobs."""
