"""Derivatives of the predictions by the parameters, and their expansion in noise orders."""
