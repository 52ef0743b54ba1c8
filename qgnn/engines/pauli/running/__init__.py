"""Running programs on jobs, forwards and back, in Numba or in torch."""
