"""Cross-validation and the controls, which sweeps and tuning share."""
