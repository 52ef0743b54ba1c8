"""The paper's figures and claims, from bundled sweeps."""
