"""The sections that set qgnn beside other simulators."""

from argparse import Namespace

from benchmarks.comparison import compare
from benchmarks.contenders import DEFAULT_MIXED, PENNYLANE_BACKEND, QGNN_DEVICE, QGNN_NOT_STATIC, peers
from benchmarks.problems import circuit, diabetes, qm9
from qgnn.noise import rate_channels

_UNTUNED = [
    circuit("entangling", 2, 2, 1),
    circuit("ladder", 2, 20, 256),
    circuit("ising", 4, 20, 1, scan=True),
    circuit("entangling", 4, 2, 256),
    circuit("ising", 6, 4, 32),
    circuit("ladder", 8, 20, 1, scan=True),
    circuit("ising", 10, 2, 1),
    circuit("ladder", 10, 2, 256),
]


def paper(options: Namespace) -> bool:
    cases = [*map(diabetes, rate_channels()), qm9(8), qm9(9)]
    rivals = [PENNYLANE_BACKEND, *peers(options.all_settings)]
    return compare("The paper's models", [(case, rivals) for case in cases], options)


def untuned(options: Namespace) -> bool:
    return compare("Untuned circuits", [(case, peers(options.all_settings)) for case in _UNTUNED], options)


def layer(options: Namespace) -> bool:
    cases = [*[circuit("entangling", wires, 4, 16) for wires in (4, 8)], diabetes("bit_flip")]
    cases += [circuit("ladder", 4, 8, 16), circuit("ising", 4, 8, 16)]
    heats = [(case, [QGNN_NOT_STATIC, QGNN_DEVICE, DEFAULT_MIXED]) for case in cases]
    return compare("NoisyTorchLayer and the device", heats, options)
