"""Studies made of many runs: sweeps, their reports, the reproduction and tuning."""
