"""Numba as the engines use it: cached compilation, and vector lanes."""
