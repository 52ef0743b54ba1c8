"""A grid of runs: its file, running it, and writing and reading its folder."""
