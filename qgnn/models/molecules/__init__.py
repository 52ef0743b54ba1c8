"""The quantum GNN's circuit: its gates, their composition for a molecule, and the layer."""
