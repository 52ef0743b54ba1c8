"""The GNN of ``readout: pooled``: commuting bonds, and a small network on each atom's Bloch vectors."""
