"""The other simulators. Those on JAX need the `peers` extra, and load only in their own processes."""
