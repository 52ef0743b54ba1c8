"""A config's data, read once: its fingerprint, its folds, and the copies that workers get."""
