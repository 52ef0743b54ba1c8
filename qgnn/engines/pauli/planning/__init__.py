"""From blocks to a program: a pruned tensor network, contracted in a cheap order."""
