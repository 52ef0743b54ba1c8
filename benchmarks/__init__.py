"""Measurements of qgnn, beside its peers where it has any. `python -m benchmarks --help` lists them."""
