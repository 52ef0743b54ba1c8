"""States as 2ⁿ amplitudes: exact without noise, and by sampled trajectories with it."""
