"""The other simulators. Those on JAX need the `peers` extra, and load only in their own processes."""

import pennylane as qml

PENNYLANE_CHANNELS = {
    "depolarizing": qml.DepolarizingChannel,
    "bit_flip": qml.BitFlip,
    "phase_damping": qml.PhaseDamping,
    "amplitude_damping": qml.AmplitudeDamping,
}
