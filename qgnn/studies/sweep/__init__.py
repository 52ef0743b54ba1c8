"""Grids of runs, trained in stacks on local or cluster workers and kept in a content-addressed store."""
