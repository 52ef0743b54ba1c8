import pennylane as qml
import pytest
import torch

import qgnn
from tests.devices import props
from tests.layers import layer_of, samples


def circuit(inputs):
    qml.RX(inputs[..., 0], 0)
    qml.CNOT([0, 1])
    return qml.expval(qml.Z(1))


def test_noise_is_drawn_where_it_acts():
    noise = qgnn.Noise(rules=[{"channel": "bit_flip", "beta": 0.1, "gates": ["RX"]}], readout_error=0.02)
    network = torch.nn.Sequential(torch.nn.Linear(3, 1), layer_of(circuit, 2, {}, noise)).double()
    first, second = qgnn.draw(network, samples(4, 3)).splitlines()
    assert first.index("RX") < first.index("bit_flip(0.1)") < first.index("●") < second.index("readout(0.02)")
    assert "bit_flip" not in second and "readout" not in first and network.training
    with pytest.raises(qgnn.InputError, match="needs inputs"):
        qgnn.draw(network)


def test_a_routed_circuit_is_drawn_on_its_qubits():
    layer = layer_of(circuit, 2, {}, qgnn.Noise(calibration=props("manila"), layout=[4, 3]))
    title, _, first, second = qgnn.draw(layer, samples(1, 1), width=200).splitlines()
    assert title.startswith("ibmq_manila, qubits [4, 3]: 3 RZ, 2 SX, 1 CNOT")
    assert first.startswith("4:") and first.count("error(") == 3 and second.startswith("3:")


def test_models_need_no_inputs():
    model = qgnn.QuantumGNN(n_qubits=2, noise=qgnn.Noise("phase_damping", 0.05))
    assert qgnn.draw(model).count("phase_damping(0.05)") == 2 * 4 + 10
    labels = [text.get_text() for figure in qgnn.draw(model, figure=True) for text in figure.axes[0].texts]
    assert sum("phase_damping" in label for label in labels) == 18
