# No real device: four superconducting qubits in a line, with round figures of the usual size.
name: typical
qubits:
  - {t1: 120 us, t2: 90 us, readout_error: [0.01, 0.03]}
  - {t1: 100 us, t2: 70 us, readout_error: [0.01, 0.02]}
  - {t1: 150 us, t2: 110 us, readout_error: 0.02}
  - {t1: 90 us, t2: 60 us, readout_error: 0.02}
gates:
  - {gate: rz}
  - {gate: sx, error: 3e-4, length: 35 ns}
  - {gate: cz, qubits: [[0, 1], [1, 2], [2, 3]], error: 5e-3, length: 70 ns}
