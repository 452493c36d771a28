"""Video, pictures, tables and the cache."""
