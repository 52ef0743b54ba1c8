"""Checkpoints that carry their run's config: writing them and opening them."""
