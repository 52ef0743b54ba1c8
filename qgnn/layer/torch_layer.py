"""The torch layer round a user's QNode."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from torch.utils._pytree import tree_leaves

from qgnn.errors import InputError, check_choice, check_integer
from qgnn.layer.bindings import batch_error
from qgnn.layer.caching import BoundedCache
from qgnn.layer.fingerprint import fingerprint
from qgnn.layer.placement import StackNoise, check_noise_applies, elementary, with_noise_model
from qgnn.layer.recording import Recording, count_locations, make_tape, run_tape
from qgnn.layer.reference import run_on_pennylane
from qgnn.layer.shots import ShotSampler
from qgnn.noise import Noise
from qgnn.simulator.execute import is_transformed

BACKENDS = ("fast", "pennylane")

# A recording weighs far more than its plan: its key, its templates and what it replays.
_recordings: BoundedCache[Recording | None] = BoundedCache(
    lambda recording: 500_000 + (recording.program.code.nbytes if recording else 0)
)


class NoisyTorchLayer(qml.qnn.TorchLayer):
    """A ``TorchLayer`` with noise after every gate: (..., features) → (..., outputs).

    The outputs are those of all measurements, joined. They are computed in float64 and returned in the
    inputs' type, or the weights' if the inputs are whole numbers.

    Args:
        qnode: its function takes ``inputs`` and the weights. Its device only supplies the wires and shots.
        weight_shapes, init_method: as for ``TorchLayer``.
        noise: a ``Noise`` or its settings, or a ``qml.NoiseModel``.
        backend: "fast", or "pennylane" for PennyLane's own devices.
        shots: samples for each measured term, or None for exact outputs.
        seed: of the shots.
    """

    def __init__(
        self,
        qnode: qml.QNode,
        weight_shapes: Mapping[str, Any],
        noise: Noise | Mapping[str, Any] | qml.NoiseModel | None = None,
        backend: str = "fast",
        init_method: Callable | dict[str, Any] | None = None,
        shots: int | None = None,
        seed: int = 0,
    ) -> None:
        check_choice("backend", backend, BACKENDS)
        _check_qnode(qnode)
        super().__init__(qnode, dict(weight_shapes), init_method)
        shots = qnode.shots.total_shots if shots is None else shots
        if shots is not None:
            check_integer("shots", shots)
        self.backend = backend
        self.noise = noise
        self.sampler = ShotSampler(shots, [seed]) if shots else None

    @property
    def noise(self) -> Any:
        return self._stack_noise.shared if self._noise_model is None else self._noise_model

    @noise.setter
    def noise(self, value: Any) -> None:
        self._noise_model = value if isinstance(value, qml.NoiseModel) else None
        self._stack_noise = StackNoise.of([Noise.of(value if self._noise_model is None else None)])

    @property
    def qnode_weights(self) -> dict[str, torch.Tensor]:
        """Looked up on every use, so that ``functional_call`` and ``assign=True`` take effect."""
        return {name: getattr(self, name) for name in self._weight_shapes}

    @qnode_weights.setter
    def qnode_weights(self, ignored: object) -> None:
        pass

    def _init_weights(self, weight_shapes: dict[str, tuple], init_method: Any) -> None:
        self._weight_shapes = weight_shapes
        for name, shape in weight_shapes.items():
            method = init_method[name] if isinstance(init_method, Mapping) else init_method
            if isinstance(method, torch.Tensor):
                if method.shape != shape:
                    raise InputError(f"init_method[{name!r}] has shape {tuple(method.shape)}, not {shape}")
                values = method.detach().clone()
            else:
                blank = torch.empty(shape or 1)
                values = (blank.uniform_(0, 2 * math.pi) if method is None else method(blank)).reshape(shape)
            self.register_parameter(name, torch.nn.Parameter(values))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        weights = self.qnode_weights
        dtype = inputs.dtype
        if not inputs.is_floating_point():
            dtype = next((weight.dtype for weight in weights.values()), torch.get_default_dtype())
        flat = inputs.flatten(0, -2) if inputs.ndim > 2 else inputs
        outputs = self.evaluate(weights, flat, None, self._stack_noise, self.sampler)
        return outputs.view(*inputs.shape[:-1], outputs.shape[-1]).to(dtype)

    def evaluate(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: Any,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None = None,
    ) -> torch.Tensor:
        """The outputs of a stack of members, (members, samples, outputs) in float64.

        Args:
            weights: each with a leading member axis, which a stack of one may leave out.
            inputs: (rows, features), or (features,) for one sample.
            rows: (members, samples), what each member sees, or None for all of ``inputs``.
        """
        if inputs.is_complex() or not inputs.ndim:
            raise InputError(
                f"inputs must be real, with the features last; got {inputs.dtype} {tuple(inputs.shape)}"
            )
        if inputs.ndim > 1 and not len(inputs):
            return self.evaluate(weights, inputs.new_ones(1, inputs.shape[1]), None, noise)[:, :0]
        inputs, weights = inputs.double(), {name: weight.double() for name, weight in weights.items()}
        if sampler:
            sampler.training = self.training
        recording = self._recording(weights, inputs, rows, noise) if self._is_fast(noise) else None
        if recording:
            words = recording(
                list(weights.values()), inputs if inputs.ndim > 1 else inputs[None], rows, noise
            )
            return recording.readout(words, sampler)
        return torch.stack(
            [
                self._evaluate_member(
                    self.weights_of(member, weights, noise),
                    inputs if rows is None else inputs[torch.from_numpy(rows[member])],
                    noise.select(np.array([member])),
                    sampler and sampler.of_member(member),
                )
                for member in range(len(noise.variants))
            ]
        )

    def weights_of(
        self, member: int, weights: Mapping[str, torch.Tensor], noise: StackNoise
    ) -> dict[str, torch.Tensor]:
        members = len(noise.variants)
        return {
            name: weight.reshape(members, *self._weight_shapes[name])[member]
            for name, weight in weights.items()
        }

    def tapes(
        self, weights: Mapping[str, torch.Tensor], inputs: torch.Tensor
    ) -> tuple[Sequence[QuantumScript], Callable]:
        """The circuit after the QNode's transforms, and the function that joins the tapes' results."""
        tape = make_tape(self.qnode.func, **{self.input_arg: inputs}, **weights)
        wires = self.qnode.device.wires
        if wires is not None and not wires.contains_wires(tape.wires):
            raise InputError(
                f"the circuit uses the wires {list(tape.wires)}, but its device has {list(wires)}"
            )
        pipeline = self.qnode.compile_pipeline
        if self._noise_model is not None:
            pipeline = pipeline + qml.transform(with_noise_model)(model=self._noise_model)
        return pipeline((tape,)) if pipeline else ((tape,), lambda results: results)

    def noisy_locations(self, weights: Mapping[str, torch.Tensor], inputs: torch.Tensor) -> int:
        """g, for one member's weights."""
        return count_locations(self.tapes(weights, inputs.double())[0][0], self._stack_noise)

    def _is_fast(self, noise: StackNoise) -> bool:
        """The surrogate's complex channels exist in our simulator alone."""
        return self.backend == "fast" or noise.matrices.dtype.kind == "c"

    def _check_noise(self, tape: QuantumScript, noise: Noise) -> None:
        if not noise.is_uniform:
            wires = self.qnode.device.wires or tape.wires
            measured = [wire for measurement in tape.measurements for wire in measurement.wires or wires]
            check_noise_applies(list(elementary(tape.operations)), measured, noise)

    def _recording(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: torch.Tensor,
        rows: np.ndarray | None,
        noise: StackNoise,
    ) -> Recording | None:
        qnode, model = self.qnode, self._noise_model
        # A transform may read values, and so may the function by which it joins its results.
        if qnode.compile_pipeline or (model is not None and model.meas_map):
            return None
        if is_transformed():
            return None
        state = fingerprint(qnode.func) if model is None else fingerprint(qnode.func, model)
        if state is None:
            return None
        shape = inputs.shape if rows is None else (rows.shape[1], inputs.shape[1])
        shapes = [
            (name, self._weight_shapes[name], weight.numel() // len(noise.variants))
            for name, weight in weights.items()
        ]
        wires = qnode.device.wires

        def build(traced_weights: Mapping[str, torch.Tensor], traced_inputs: torch.Tensor) -> QuantumScript:
            (tape,), _ = self.tapes(traced_weights, traced_inputs)
            self._check_noise(tape, noise.shared)
            return tape

        def record() -> Recording | None:
            seen = inputs if rows is None else inputs[torch.from_numpy(rows[0])]
            return Recording.of(build, self.weights_of(0, weights, noise), seen, wires, noise)

        return _recordings.get((state, noise.key, tuple(shape), *shapes, wires, inputs.device), record)

    def _evaluate_member(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: torch.Tensor,
        noise: StackNoise,
        sampler: ShotSampler | None,
    ) -> torch.Tensor:
        """Runs the circuit function afresh, for one member: (samples, outputs)."""
        batch, wires = len(inputs) if inputs.ndim > 1 else 1, self.qnode.device.wires
        tapes, join = self.tapes(weights, inputs)
        results = []
        for tape in tapes:
            self._check_noise(tape, noise.shared)
            samples = _batch_size(tape) or 1
            if samples not in (1, batch):
                raise batch_error(f"a gate got a parameter of shape ({samples},) for a batch of {batch}")
            if self._is_fast(noise):
                words, readout = run_tape(tape, wires, noise, samples, inputs.device)
                parts = readout(words, sampler)[0].split(readout.sizes, -1)
            else:
                parts = run_on_pennylane(tape, wires, noise.noises[noise.variants[0]], samples, sampler)
            # A transform expects PennyLane's own shapes: no axis for a lone number or a lone sample.
            shaped = [part if _batch_size(tape) else part[0] for part in parts]
            shaped = [part.squeeze(-1) if part.shape[-1] == 1 else part for part in shaped]
            results.append(shaped[0] if len(shaped) == 1 else tuple(shaped))
        parts = tree_leaves(join(tuple(results)))
        is_batched = len(tapes) > 1 or _batch_size(tapes[0])
        return torch.cat([_by_sample(part, batch, is_batched) for part in parts], 1).to(inputs.device)

    def __getattr__(self, name: str) -> Any:
        # TorchLayer asks the QNode first, which would hide a weight with the name of one of its attributes.
        parameters = self.__dict__.get("_parameters", ())
        return parameters[name] if name in parameters else super().__getattr__(name)

    def __deepcopy__(self, memo: dict[int, Any]) -> NoisyTorchLayer:
        twin = memo[id(self)] = object.__new__(type(self))
        memo[id(self.qnode)] = copy.copy(self.qnode)
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # Circuits are usually closures or decorated functions, which pickle cannot find by name.
        return self.__dict__ | {
            name: cloudpickle.dumps(self.__dict__[name]) for name in ("qnode", "_noise_model")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(
            state | {name: cloudpickle.loads(state[name]) for name in ("qnode", "_noise_model")}
        )

    def __repr__(self) -> str:
        name = getattr(self.qnode, "__name__", "circuit")
        return f"{type(self).__name__}({name}, {self.noise}, {self.backend})"

    __str__ = __repr__


def _batch_size(tape: QuantumScript) -> int | None:
    try:
        return tape.batch_size
    except ValueError as error:
        raise batch_error(str(error).rstrip(".")) from None


def _by_sample(result: Any, batch: int, may_be_batched: object) -> torch.Tensor:
    result = torch.as_tensor(result)
    if may_be_batched and result.ndim and len(result) == batch:
        return result.reshape(batch, -1)
    return result.reshape(1, -1).expand(batch, -1)


def _check_qnode(qnode: Any) -> None:
    if not isinstance(qnode, qml.QNode):
        raise InputError(f"qnode must be a qml.QNode; got a {type(qnode).__name__}")
    # The layer runs the circuit elsewhere, so whatever the device itself would add must not vanish unseen.
    if hasattr(qnode.device, "original_device") or getattr(qnode.device, "readout_err", None):
        raise InputError(
            "the QNode's device has a transform or a readout_prob, which the layer would ignore; "
            "transform the QNode instead, or use noise.readout_error"
        )
    if qnode.shots.has_partitioned_shots:
        raise InputError(f"shots must be one number; got {qnode.shots}")
