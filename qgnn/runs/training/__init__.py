"""From configs to trained members, with one assembly for a fit and for a stack."""
