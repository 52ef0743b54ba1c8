"""A circuit as a calibrated device runs it: on its qubits, in its gates, and scheduled."""
