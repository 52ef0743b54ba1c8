"""A picture of the circuit that a model runs, with its noise."""

from typing import Any

import numpy as np
import pennylane as qml
import torch

from qgnn.compiler.gates import without_batch_of_one
from qgnn.compiler.placement import Placed
from qgnn.data import take
from qgnn.engines.circuit import Location
from qgnn.errors import InputError
from qgnn.layer.inspection import placed_circuits
from qgnn.models.raw_rows import as_inputs
from qgnn.models.stackable import StackableModel
from qgnn.noise import Noise

_MOST_COLUMNS_IN_A_FIGURE = 24


class Drawing(str):
    """Text that a notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)


class _Mark(qml.operation.Operation):
    def __init__(self, text: str, wires: Any) -> None:
        super().__init__(wires=wires)
        self._text = text

    def label(self, *args: Any, **kwargs: Any) -> str:
        return self._text


def draw(model: torch.nn.Module, inputs: Any = None, figure: bool = False, width: int = 110) -> Any:
    """The model's circuit as text, each noisy location with its chance of an error.

    With ``noise.calibration`` it is the routed circuit, on the device's qubits.

    Args:
        model: a qgnn model, or any module with a ``NoisyTorchLayer``.
        inputs: raw rows or SMILES as for ``predict``, or a tensor or graphs as the model takes them. The
            first sample is drawn. A qgnn model can do without.
        figure: give Matplotlib figures instead, as a list in the circuit's order.
        width: of the text, in characters.

    Example:
        >>> import qgnn
        >>> model = qgnn.QuantumRegressor(1, n_qubits=2, n_layers=1, noise=qgnn.Noise("bit_flip", 0.01))
        >>> draw(model).count("bit_flip(0.01)")
        7
    """
    inputs = None if inputs is None else as_inputs(model, inputs)
    if isinstance(model, StackableModel):
        circuits = model.placed_circuits(model.example_inputs() if inputs is None else inputs)
    elif inputs is None:
        raise InputError(f"draw needs inputs for a {type(model).__name__}, as in draw(model, inputs[:1])")
    else:
        circuits = placed_circuits(model, lambda: model(take(inputs, np.arange(1))))
    with qml.QueuingManager.stop_recording():
        tapes = [_marked(placed, "{}\n{:.2g}" if figure else "{}({:.2g})") for placed in circuits]
    orders = [
        placed.route.qubits if placed.route else _in_order(tape)
        for placed, tape in zip(circuits, tapes, strict=True)
    ]
    if figure:
        return [one for tape, order in zip(tapes, orders, strict=True) for one in _figures(tape, order)]
    texts = [
        qml.drawer.tape_text(tape, order, max_length=width, show_matrices=False)
        for tape, order in zip(tapes, orders, strict=True)
    ]
    titles = [f"{placed.route}\n\n" if placed.route else "" for placed in circuits]
    return Drawing("\n\n".join(title + text for title, text in zip(titles, texts, strict=True)))


def _marked(placed: Placed, label: str) -> qml.tape.QuantumScript:
    operations = []
    for item in (*placed.operations, *placed.misreadings):
        if not isinstance(item, Location):
            operations.append(without_batch_of_one(item))
        elif str(item.site) not in (placed.noise.protected or ()) and (
            chance := placed.noise.error_probability(item.channel)
        ):
            operations.append(_Mark(label.format(_name(item, placed.noise), chance), item.wires))
    return qml.tape.QuantumScript(operations, placed.measurements)


def _name(location: Location, noise: Noise) -> str:
    if location.gate in ("idle", "readout"):
        return location.gate
    return noise.all_rules[location.channel]["channel"] if isinstance(location.channel, int) else "error"


def _in_order(tape: qml.tape.QuantumScript) -> list[Any]:
    return sorted(tape.wires) if all(isinstance(wire, int) for wire in tape.wires) else list(tape.wires)


def _figures(tape: qml.tape.QuantumScript, order: list[Any]) -> list[Any]:
    from matplotlib import pyplot

    drawn = qml.drawer.tape_mpl(tape, order, max_length=_MOST_COLUMNS_IN_A_FIGURE)
    figures = [figure for figure, _ in (drawn if isinstance(drawn, list) else [drawn])]
    for figure in figures:
        pyplot.close(figure)  # The caller holds them, and pyplot need not.
    return figures
