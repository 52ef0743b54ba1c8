"""The qubits, the native gates and the schedule of one structure of circuit."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import networkx as nx

from qgnn.calibration import Calibration
from qgnn.compiler.hardware.steps import BARRIER, GATES, Step
from qgnn.errors import InputError
from qgnn.noise.hardware import Hardware

# A pair's gate runs many times, and a qubit is read once.
_USES_OF_A_PAIR = 10
_NARROW = "use a larger device or a narrower circuit (model.n_qubits, in a built-in model)"


@dataclass(frozen=True)
class Route:
    """Native ``steps`` on the device's qubits, each as late as possible. Times are in nanoseconds.

    Attributes:
        first, last: each wire's qubit before and after the steps.
        waits: for each step, how long each of its qubits waits after it: for its next gate, or for the end.
    """

    device: str
    steps: Sequence[Step]
    first: tuple[int, ...]
    last: tuple[int, ...]
    waits: Sequence[tuple[float, ...]]
    duration: float

    def __str__(self) -> str:
        gates = ", ".join(f"{count} {name}" for name, count in self.gate_counts.items())
        return f"{self.device}, qubits {self.qubits}: {gates or 'no gates'}; {self.duration / 1000:.3g} us"

    @property
    def nbytes(self) -> int:
        return 600 * len(self.steps)

    @property
    def qubits(self) -> list[int]:
        """The wires' qubits, then any others that routing uses."""
        return [*dict.fromkeys([*self.first, *(qubit for step in self.steps for qubit in step.wires)])]

    @property
    def gate_counts(self) -> dict[str, int]:
        """By PennyLane's names."""
        counts = Counter(GATES[step.name].__name__ for step in self.steps if step.name != BARRIER)
        return dict(counts.most_common())


def route(steps: Sequence[Step], width: int, hardware: Hardware) -> Route:
    """A circuit in native gates on coupled qubits stays as it is written."""
    device, layout, _ = hardware
    pairs = [pair for step in steps if step.name != BARRIER for pair in combinations(step.wires, 2)]
    if layout is not None:
        _check_layout(layout, width, pairs, device)
    elif width > (most := len(_graph(device))):
        raise InputError(
            f"the circuit has {width} wires, but {device.name} has {most} working qubits; {_NARROW}"
        )
    if layout is None or (native := _as_written(steps, layout, device)) is None:
        # Only now, since a circuit that needs no transpiler should not wait for its import.
        from qgnn.compiler.hardware.transpiling import embedding, transpiled

        is_native = {step.name for step in steps} <= {BARRIER, *(name for name, _ in device.working)}
        layout = (
            layout
            or (is_native and embedding(steps, width, device, True))
            or embedding(steps, width, device, False)
        )
        if layout is None or (native := _as_written(steps, layout, device)) is None:
            qubits = layout or _good_qubits(device, width)
            return _scheduled(device, *transpiled(steps, width, device, qubits, in_order=bool(layout)))
    return _scheduled(device, native, layout[:width], layout[:width])


@lru_cache(maxsize=16)
def most_wires(hardware: Hardware) -> int:
    """The qubits that its layout names, or else the most that working gates connect."""
    if hardware.layout is not None:
        return len(hardware.layout)
    return max(map(len, nx.connected_components(_graph(hardware.calibration))), default=0)


def _as_written(steps: Sequence[Step], layout: Sequence[int], device: Calibration) -> list[Step] | None:
    moved = [step._replace(wires=tuple([layout[wire] for wire in step.wires])) for step in steps]
    return moved if all(step.name == BARRIER or step[:2] in device.working for step in moved) else None


def _check_layout(
    layout: Sequence[int], width: int, pairs: Collection[tuple[int, int]], device: Calibration
) -> None:
    if len(layout) < width:
        raise InputError(f"the circuit has {width} wires, but noise.layout names only {len(layout)} qubits")
    if unusable := [qubit for qubit in layout if qubit not in _graph(device)]:
        raise InputError(
            f"noise.layout names qubit {unusable[0]}, which has no working gates on {device.name}"
        )
    graph = _graph(device).subgraph(layout)
    for first, second in set(pairs):
        if not nx.has_path(graph, layout[first], layout[second]):
            raise InputError(
                f"the circuit couples qubits {layout[first]} and {layout[second]}, but no working gates of "
                f"{device.name} connect them within noise.layout; add the qubits between them"
            )


@lru_cache(maxsize=16)
def _graph(device: Calibration) -> nx.Graph:
    """The working qubits and pairs, each with the ``error`` that it would add to a circuit."""
    graph, gates = nx.Graph(), sorted(device.working.items(), key=lambda item: item[1].error)
    for (_, on), gate in gates:
        if len(on) == 1:
            graph.add_node(on[0], error=device.qubits[on[0]].readout_error + 2 * _USES_OF_A_PAIR * gate.error)
    for (_, on), gate in reversed(gates):
        if len(on) == 2 and all(qubit in graph for qubit in on):
            graph.add_edge(*on, error=_USES_OF_A_PAIR * gate.error)
    return graph


@lru_cache(maxsize=256)
def _good_qubits(device: Calibration, width: int) -> tuple[int, ...]:
    """Grows a connected set from each qubit, by its best neighbour each time, and takes the best set."""
    graph, grown = _graph(device), []
    for start in graph:
        errors = {start: graph.nodes[start]["error"]}
        while len(errors) < width and (border := list(nx.edge_boundary(graph, errors, data="error"))):
            error, qubit = min((error + graph.nodes[qubit]["error"], qubit) for _, qubit, error in border)
            errors[qubit] = error
        grown.append((-len(errors), sum(errors.values()), tuple(sorted(errors))))
    if len(best := min(grown)[2]) < width:
        raise InputError(
            f"the circuit has {width} wires, but {device.name}'s working gates connect only {len(best)}; "
            f"{_NARROW}"
        )
    return best


def _scheduled(
    device: Calibration, steps: list[Step], first: tuple[int, ...], last: tuple[int, ...]
) -> Route:
    taken: dict[int, float] = defaultdict(float)  # counted back from the end
    next_gate: dict[int, float] = defaultdict(float)
    waits: list[tuple[float, ...]] = []
    for step in reversed(steps):
        end = max(taken[qubit] for qubit in step.wires)
        if step.name == BARRIER and step.payload is None:
            taken |= dict.fromkeys(step.wires, end)
            waits.append(())
            continue
        waits.append(tuple([round(end - next_gate[qubit], 6) for qubit in step.wires]))
        start = end + (0.0 if step.name == BARRIER else device.gates[step.name, step.wires].length)
        for qubit in step.wires:
            taken[qubit] = next_gate[qubit] = start
    return Route(device.name, steps, first, last, waits[::-1], max(taken.values(), default=0.0))
