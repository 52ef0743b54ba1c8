"""The torch layer round a user's QNode."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from torch.utils._pytree import tree_leaves

from qgnn.errors import InputError, check_choice, check_integer
from qgnn.layer.bindings import batch_error
from qgnn.layer.function import Grouping, make_tape, stock_shaped, with_samples_checked
from qgnn.layer.placement import StackNoise, with_noise_model
from qgnn.layer.recording import Recording, Target, count_locations, recordings
from qgnn.layer.reference import run_on_pennylane
from qgnn.layer.shots import ShotSampler
from qgnn.layer.skeleton import take_apart
from qgnn.layer.tapes import run_parts, run_tape
from qgnn.noise import Noise
from qgnn.simulator.execute import is_transformed

BACKENDS = ("fast", "pennylane")


class _Measured(NamedTuple):
    """(members, samples, outputs), and how the outputs divide into what the circuit function returned."""

    outputs: torch.Tensor
    grouping: Grouping
    sizes: Sequence[int]


class _FunctionRecording(NamedTuple):
    """``model`` is held so that its id, which is part of the key, is not given to another."""

    recording: Recording
    grouping: Grouping
    model: qml.NoiseModel | None

    @property
    def program(self) -> Any:
        return self.recording.program


class NoisyTorchLayer(qml.qnn.TorchLayer):
    """A ``TorchLayer`` with noise after every gate, and with its shapes.

    Inputs (..., features) give (...) for a lone ``expval``, and (..., outputs) for ``probs`` or a list of
    measurements. They are simulated in float64 and returned in the inputs' type, or the weights' if the
    inputs are whole numbers.

    Args:
        qnode: its function takes ``inputs`` and the weights. Its device only supplies the wires and shots.
        weight_shapes, init_method: as for ``TorchLayer``.
        noise: a ``Noise`` or its settings, or a ``qml.NoiseModel``.
        backend: "fast", or "pennylane" for PennyLane's own devices.
        shots: samples for each measured term, or None for exact outputs.
        seed: of the shots.
        static: a promise that the circuit depends on nothing but its arguments, as with ``jax.jit``. Its
            function then runs once for each batch size, and not on every call.
    """

    _rules_must_match = True

    def __init__(
        self,
        qnode: qml.QNode,
        weight_shapes: Mapping[str, Any],
        noise: Noise | Mapping[str, Any] | qml.NoiseModel | None = None,
        backend: str = "fast",
        init_method: Callable | dict[str, Any] | None = None,
        shots: int | None = None,
        seed: int = 0,
        static: bool = False,
    ) -> None:
        check_choice("backend", backend, BACKENDS)
        _check_qnode(qnode)
        super().__init__(qnode, dict(weight_shapes), init_method)
        shots = qnode.shots.total_shots if shots is None else shots
        if shots is not None:
            check_integer("shots", shots)
        self.backend, self.static = backend, static
        self._checked_shapes: set[torch.Size] = set()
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
        if inputs.is_mps:  # It has no float64.
            flat, weights = flat.cpu(), {name: weight.cpu() for name, weight in weights.items()}
        outputs, grouping, sizes = self._measure(weights, flat, None, self._stack_noise, self.sampler)
        outputs = stock_shaped(outputs, inputs.shape[:-1], grouping, sizes).to(dtype)
        return outputs.to(inputs.new_empty(0, dtype=dtype)) if inputs.is_mps else outputs

    def evaluate(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: Any,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None = None,
    ) -> torch.Tensor:
        """The outputs of a stack of members, (members, samples, outputs) in float64, all measurements joined.

        Args:
            weights: each with a leading member axis, which a stack of one may leave out.
            inputs: (rows, features), or (features,) for one sample.
            rows: (members, samples), what each member sees, or None for all of ``inputs``.
        """
        return self._measure(weights, inputs, rows, noise, sampler).outputs

    def _measure(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: torch.Tensor,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None,
    ) -> _Measured:
        if inputs.is_complex() or not inputs.ndim:
            raise InputError(
                f"inputs must be real, with the features last; got {inputs.dtype} {tuple(inputs.shape)}"
            )
        if inputs.ndim > 1 and not len(inputs):
            one = self._measure(weights, inputs.new_ones(1, inputs.shape[1]), None, noise, None)
            return one._replace(outputs=one.outputs[:, :0])
        if sampler:
            sampler.training = self.training
        members, target = (
            len(noise.variants),
            Target(self.qnode.device.wires, noise, inputs.device, self._rules_must_match),
        )
        # A transform may read values, and so may the function by which it joins its results.
        at_once = self._is_fast(noise) and not self._has_joining and not is_transformed()
        if at_once and self.static and (measured := self._replay(weights, inputs, rows, target, sampler)):
            return measured
        # The function gets float32 where the stock layer would give it that, to go with its own tensors.
        types = [weight.dtype for weight in weights.values()]
        dtype = reduce(torch.promote_types, types, inputs.dtype if types else torch.float64)
        dtype = dtype if dtype == torch.float32 and self._is_fast(noise) else torch.float64
        inputs, weights = inputs.to(dtype), {name: weight.to(dtype) for name, weight in weights.items()}
        if members == 1:
            seen = inputs if rows is None else inputs[torch.from_numpy(rows[0])]
            return self._run_member(self.weights_of(0, weights, noise), seen, target, sampler)
        if at_once and (measured := self._run_members(weights, inputs, rows, target, sampler)):
            return measured
        each = [
            self._run_member(
                self.weights_of(member, weights, noise),
                inputs if rows is None else inputs[torch.from_numpy(rows[member])],
                target._replace(noise=noise.select(np.array([member]))),
                sampler and sampler.of_member(member),
            )
            for member in range(members)
        ]
        return each[0]._replace(outputs=torch.cat([one.outputs for one in each]))

    @contextmanager
    def running_with(self, noise: StackNoise | None, sampler: ShotSampler | None) -> Iterator[None]:
        """Calls within the block get this sampler, and this noise unless it is None."""
        before = self._stack_noise, self.sampler
        self._stack_noise, self.sampler = noise or self._stack_noise, sampler
        try:
            yield
        finally:
            self._stack_noise, self.sampler = before

    def weights_of(
        self, member: int, weights: Mapping[str, torch.Tensor], noise: StackNoise
    ) -> dict[str, torch.Tensor]:
        members, shapes = len(noise.variants), self._weight_shapes
        return {
            name: weight if weight.shape == shapes[name] else weight.reshape(members, *shapes[name])[member]
            for name, weight in weights.items()
        }

    def tapes(
        self, weights: Mapping[str, torch.Tensor], inputs: torch.Tensor
    ) -> tuple[Sequence[QuantumScript], Callable]:
        """The circuit after the QNode's transforms, and the function that joins the tapes' results."""
        return self._transformed(self._call(weights, inputs)[0])

    def noisy_locations(self, weights: Mapping[str, torch.Tensor], inputs: torch.Tensor) -> int:
        """g, for one member's weights."""
        return count_locations(self.tapes(weights, inputs.double())[0][0], self._stack_noise)

    def _is_fast(self, noise: StackNoise) -> bool:
        """The surrogate's complex channels exist in our simulator alone."""
        return self.backend == "fast" or noise.matrices.dtype.kind == "c"

    @property
    def _has_joining(self) -> bool:
        model = self._noise_model
        return bool(self.qnode.compile_pipeline or (model is not None and model.meas_map))

    def _call(
        self, weights: Mapping[str, torch.Tensor], inputs: torch.Tensor
    ) -> tuple[QuantumScript, Grouping]:
        return make_tape(self.qnode.func, **{self.input_arg: inputs}, **weights)

    def _transformed(self, tape: QuantumScript) -> tuple[Sequence[QuantumScript], Callable]:
        pipeline = self.qnode.compile_pipeline
        if self._noise_model is not None:
            pipeline = pipeline + qml.transform(with_noise_model)(model=self._noise_model)
        return pipeline((tape,)) if pipeline else ((tape,), lambda results: results)

    def _replay(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: torch.Tensor,
        rows: np.ndarray | None,
        target: Target,
        sampler: ShotSampler | None,
    ) -> _Measured | None:
        """From a recording of the function itself. None if it cannot be recorded."""
        inputs, weights = inputs.double(), {name: weight.double() for name, weight in weights.items()}
        noise, groupings = target.noise, []

        def build(traced: Sequence[torch.Tensor], traced_inputs: torch.Tensor) -> QuantumScript:
            tape, grouping = self._call(dict(zip(weights, traced, strict=True)), traced_inputs)
            groupings.append(grouping)
            return self._transformed(tape)[0][0]

        def record() -> _FunctionRecording | None:
            seen = inputs if rows is None else inputs[torch.from_numpy(rows[0])]
            recording = Recording.of(build, [*self.weights_of(0, weights, noise).values()], seen, target)
            return _FunctionRecording(recording, groupings[0], self._noise_model) if recording else None

        shape = inputs.shape if rows is None else (rows.shape[1], inputs.shape[1])
        shapes = [
            (name, self._weight_shapes[name], weight.numel() // len(noise.variants))
            for name, weight in weights.items()
        ]
        key = self.qnode.func, id(self._noise_model), target.key, tuple(shape), *shapes
        if not (recorded := recordings.get(key, record)):
            return None
        recording = recorded.recording
        words = recording(list(weights.values()), inputs if inputs.ndim > 1 else inputs[None], rows, noise)
        return _Measured(recording.readout(words, sampler), recorded.grouping, recording.readout.sizes)

    def _run_members(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: torch.Tensor,
        rows: np.ndarray | None,
        target: Target,
        sampler: ShotSampler | None,
    ) -> _Measured | None:
        """Runs the function once for a whole stack, under ``vmap``. None if that cannot be done."""
        members, calls = len(target.noise.variants), []

        def tensors_of(own: Mapping[str, torch.Tensor], seen: torch.Tensor) -> list[torch.Tensor]:
            tape, grouping = self._call(own, seen)
            parts = take_apart(self._transformed(tape)[0][0])
            calls.append((parts, grouping))
            return [seen, *(parts.tensors if parts else ())]

        stacked = {
            name: weight.reshape(members, *self._weight_shapes[name]) for name, weight in weights.items()
        }
        seen = inputs.expand(members, *inputs.shape) if rows is None else inputs[torch.from_numpy(rows)]
        try:
            _, *tensors = torch.vmap(tensors_of)(stacked, seen)
        except Exception:  # It reads a value or draws one. Any fault of its own recurs member by member.
            return None
        [(parts, grouping)] = calls
        samples = seen.shape[1] if seen.ndim > 2 else 1
        if not parts or not (result := run_parts(parts._replace(tensors=tensors), target, samples, True)):
            return None
        words, readout = result
        return _Measured(readout(words, sampler), grouping, readout.sizes)

    def _run_member(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: torch.Tensor,
        target: Target,
        sampler: ShotSampler | None,
    ) -> _Measured:
        """Runs the function for a stack of one."""
        batch, noise = len(inputs) if inputs.ndim > 1 else 1, target.noise
        if batch > 1 and inputs.shape not in self._checked_shapes and not is_transformed():
            whole, grouping = with_samples_checked(partial(self._call, weights, inputs), inputs)
            self._checked_shapes.add(inputs.shape)
        else:
            whole, grouping = self._call(weights, inputs)
        tapes, join = self._transformed(whole)
        if self._is_fast(noise) and not self._has_joining:
            words, readout = run_tape(tapes[0], target, batch)
            return _Measured(readout(words, sampler), grouping, readout.sizes)
        results = []
        for tape in tapes:
            samples = _batch_size(tape) or 1
            if samples not in (1, batch):
                raise batch_error(f"a gate got a parameter of shape ({samples},) for a batch of {batch}")
            if self._is_fast(noise):
                words, readout = run_tape(tape, target, samples)
                parts = readout(words, sampler)[0].split(readout.sizes, -1)
            else:
                parts = run_on_pennylane(tape, target, samples, sampler)
            # A transform expects PennyLane's own shapes: no axis for a lone number or a lone sample.
            shaped = [part if _batch_size(tape) else part[0] for part in parts]
            shaped = [part.squeeze(-1) if part.shape[-1] == 1 else part for part in shaped]
            results.append(shaped[0] if len(shaped) == 1 else tuple(shaped))
        parts = tree_leaves(join(tuple(results)))
        if len(whole.measurements) == 1 and len(parts) == batch > 1 and _batch_size(whole):
            parts = [torch.stack(parts)]  # Zero-noise extrapolation takes a batch for several measurements.
        is_batched = len(tapes) > 1 or _batch_size(tapes[0])
        parts = [_by_sample(part, batch, is_batched) for part in parts]
        return _Measured(
            torch.cat(parts, 1).to(inputs.device)[None], grouping, [part.shape[1] for part in parts]
        )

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
