"""Choosing the noise level by cross-validation on the training set."""
