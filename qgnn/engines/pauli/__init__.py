"""The Pauli network: an exact engine whose state is the 4ⁿ real numbers Tr(Pρ)."""
