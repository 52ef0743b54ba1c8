"""From PennyLane's tapes to circuits for the engines, or to PennyLane's own devices."""
