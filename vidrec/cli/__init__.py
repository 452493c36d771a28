"""The command line. It is the only code that imports Hydra, and it ends at a plain dict."""
