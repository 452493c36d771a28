"""One function for each way that tagged media is laid out on disk."""
