"""The torch layer round a user's QNode."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qgnn.compiler.backends import BACKENDS, backend_for
from qgnn.compiler.placement import Target
from qgnn.compiler.shots import ShotSampler
from qgnn.errors import InputError, check_choice, check_integer
from qgnn.internals.of_torch import is_transformed, own_parameters
from qgnn.layer.chance import Chance
from qgnn.layer.evaluation import Evaluation, Measured
from qgnn.layer.function import Queued, stock_shaped, with_own_values
from qgnn.layer.twins import with_twin, without_twin
from qgnn.noise import Noise
from qgnn.noise.stack import Draws, StackNoise

_MOST_TRAJECTORIES = 10**6


class NoisyTorchLayer(qml.qnn.TorchLayer):
    """A ``TorchLayer`` with noise after every gate, and with its shapes.

    Inputs (..., features) give (...) for a lone ``expval``, and (..., outputs) for ``probs`` or a list of
    measurements. They have the inputs' type, or the weights' if the inputs are whole numbers.

    Args:
        qnode: its function takes ``inputs`` and the weights. Its device only supplies the wires and shots.
        weight_shapes, init_method: as for ``TorchLayer``.
        noise: a ``Noise`` or its settings, or a ``qml.NoiseModel``.
        backend: "fast", or "pennylane" for PennyLane's own devices.
        shots: samples for each measured term, or None for exact outputs.
        seed: of the shots, the trajectories and drift, which takes a step at each call in training.
            With None, a layer that samples takes its own from torch's generator.
        static: a promise that the circuit depends on nothing but its arguments, as with ``jax.jit``. Its
            function then runs once for each batch size, and not on every call.
        trajectories: sample the noise, with this many statevectors for each sample. None is exact.

    Example:
        >>> def circuit(inputs, weights):
        ...     qml.RX(inputs[..., 0] * weights, 0)
        ...     return qml.expval(qml.Z(0))
        >>> qnode = qml.QNode(circuit, qml.device("default.qubit"))
        >>> NoisyTorchLayer(qnode, {"weights": ()}, Noise("bit_flip", 0.1))(torch.zeros(2, 1)).detach()
        tensor([0.8000, 0.8000])
    """

    def __init__(
        self,
        qnode: qml.QNode,
        weight_shapes: Mapping[str, Any],
        noise: Noise | Mapping[str, Any] | qml.NoiseModel | None = None,
        backend: str = "fast",
        init_method: Callable | dict[str, Any] | None = None,
        shots: int | None = None,
        seed: int | None = None,
        static: bool = False,
        trajectories: int | None = None,
    ) -> None:
        check_choice("backend", backend, BACKENDS)
        _check_qnode(qnode)
        super().__init__(qnode, dict(weight_shapes), init_method)
        self.backend, self.static, self._chance = BACKENDS[backend](), static, Chance(seed)
        self.trajectories = trajectories
        self.register_state_dict_post_hook(_save_calls)
        self.register_load_state_dict_pre_hook(_load_calls)
        self._checked_shapes: set[torch.Size] = set()
        self.noise, self.shots = noise, qnode.shots.total_shots if shots is None else shots

    @property
    def trajectories(self) -> int | None:
        return self._trajectories

    @trajectories.setter
    def trajectories(self, value: int | None) -> None:
        if value is not None:
            check_integer("trajectories", value, most=_MOST_TRAJECTORIES)
            if not self.backend.compiles:
                raise InputError('trajectories need backend="fast"')
            self._chance.prepare_to_sample()
        self._trajectories = value

    @property
    def shots(self) -> int | None:
        return self.sampler.shots if self.sampler else None

    @shots.setter
    def shots(self, value: int | None) -> None:
        self._check_own("shots", "make the model with shots=")
        if value is not None:
            check_integer("shots", value)
            self._chance.prepare_to_sample()
        self.sampler: ShotSampler | None = ShotSampler(value, self._chance.seeds) if value else None

    @property
    def noise(self) -> Any:
        return self._stack_noise.first if self._noise_model is None else self._noise_model

    @noise.setter
    def noise(self, value: Any) -> None:
        self._check_own("noise", "set model.noise")
        self._noise_model = value if isinstance(value, qml.NoiseModel) else None
        self._stack_noise = StackNoise.of([Noise.of(value if self._noise_model is None else None)])
        self._is_lent = False

    def hand_to_model(self, noise: StackNoise, seeds: Sequence[int]) -> None:
        """A qgnn model keeps the noise and shots of its members, so from now on they are not set here."""
        self._chance.hand_to_model(seeds)
        sampler = self.sampler and ShotSampler(self.sampler.shots, seeds)
        first = noise if len(seeds) == 1 else StackNoise.of([noise.first])
        self.__dict__.update(_noise_model=None, _stack_noise=first, sampler=sampler)

    def _check_own(self, setting: str, advice: str) -> None:
        if self._chance.in_model:
            raise InputError(f"a model's circuit takes its {setting} from the model; {advice} instead")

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
        weights, inputs = self.qnode_weights, without_twin(inputs)
        dtype, batch = inputs.dtype, inputs.shape[:-1]
        if not inputs.is_floating_point():
            dtype = next((weight.dtype for weight in weights.values()), torch.get_default_dtype())
        flat = inputs.flatten(0, -2) if inputs.ndim > 2 else inputs
        if inputs.is_mps:  # It has no float64.
            flat, weights = flat.cpu(), {name: weight.cpu() for name, weight in weights.items()}
        noise = self._stack_noise
        if noise.form.structure.drifts and self._is_training and not self._is_lent:
            noise = self._chance.drifted(noise)
        if dtype == torch.float32:
            noise = noise.in_single_precision
        sampler, noise = self.sampler, self._sampled(noise)
        if sampler and not self._chance.in_model:
            sampler = ShotSampler(sampler.shots, self._keys(1).tolist())

        def shaped(measured: Measured) -> torch.Tensor:
            outputs = stock_shaped(measured.outputs, batch, measured.grouping, measured.sizes).to(dtype)
            return outputs.to(inputs.new_empty(0, dtype=dtype)) if inputs.is_mps else outputs

        # A qgnn model runs twice instead, which serves any head.
        if not noise.draws or self._chance.in_model or not torch.is_grad_enabled() or is_transformed():
            return shaped(self._measure(weights, flat, None, noise, sampler))
        # The twin runs later, when the arguments, or whatever else the function reads, may have changed.
        flat, weights = flat.clone(), {name: weight.clone() for name, weight in weights.items()}
        measured = self._measure(weights, flat, None, noise, sampler)
        queued = None if measured.tape is None else (with_own_values(measured.tape), measured.grouping)
        other_draws = noise.sampled(noise.draws._replace(keys=~noise.draws.keys))
        return with_twin(
            shaped(measured), lambda: shaped(self._measure(weights, flat, None, other_draws, None, queued))
        )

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
        return self._measure(weights, inputs, rows, self._sampled(noise), sampler).outputs

    def _measure(
        self,
        weights: Mapping[str, torch.Tensor],
        inputs: torch.Tensor,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None,
        queued: Queued | None = None,
    ) -> Measured:
        if inputs.is_complex() or not inputs.ndim:
            raise InputError(
                f"inputs must be real, with the features last; got {inputs.dtype} {tuple(inputs.shape)}"
            )
        if inputs.ndim > 1 and not inputs.shape[0]:
            one = self._measure(weights, inputs.new_ones(1, inputs.shape[1]), None, noise, None, queued)
            return one._replace(outputs=one.outputs[:, :0])
        if sampler:
            sampler.training = self.training
        target = Target(self.qnode.device.wires, noise, inputs.device)
        backend, evaluation = backend_for(self.backend, noise), replace(self._evaluation, queued=queued)
        return evaluation.measure(weights, inputs, rows, target, backend, self.static, sampler)

    @property
    def _is_training(self) -> bool:
        return self.training and torch.is_grad_enabled()

    def _sampled(self, noise: StackNoise) -> StackNoise:
        """The surrogate and the locations' slopes stay exact."""
        if not self._trajectories or not noise.are_rates_plain or not self.backend.compiles:
            return noise
        return noise.sampled(Draws(self._trajectories, self._keys(len(noise.variants))))

    def _keys(self, members: int) -> np.ndarray:
        return self._chance.keys(members, self._is_training, own_parameters(self).values())

    @property
    def _evaluation(self) -> Evaluation:
        return Evaluation(
            self.qnode, self.input_arg, self._weight_shapes, self._noise_model, self._checked_shapes
        )

    @contextmanager
    def running_with(self, noise: StackNoise | None, sampler: ShotSampler | None) -> Iterator[None]:
        """Calls within the block get this sampler, and this noise unless it is None."""
        before = self._stack_noise, self.sampler, self._is_lent
        self._stack_noise, self.sampler, self._is_lent = noise or self._stack_noise, sampler, True
        try:
            yield
        finally:
            self._stack_noise, self.sampler, self._is_lent = before

    @contextmanager
    def sampling_aside(self, least: int) -> Iterator[None]:
        """Calls within the block take at ``least`` this many trajectories, and are not counted."""
        before = self._trajectories, list(self._chance.calls)
        self._trajectories = self._trajectories and max(self._trajectories, least)
        try:
            yield
        finally:
            self._trajectories, self._chance.calls = before

    def tapes(
        self, weights: Mapping[str, torch.Tensor], inputs: torch.Tensor
    ) -> tuple[Sequence[QuantumScript], Callable]:
        """One member's circuit after the QNode's transforms, and what joins the tapes' results."""
        return self._evaluation.transformed(self._evaluation.call(weights, inputs)[0])

    def __getattr__(self, name: str) -> Any:
        # TorchLayer asks the QNode first, which would hide a weight with the name of one of its attributes.
        parameters = own_parameters(self)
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
        return f"{type(self).__name__}({name}, {self.noise}, {type(self.backend).__name__})"

    __str__ = __repr__


def _save_calls(layer: NoisyTorchLayer, state: dict[str, Any], prefix: str, metadata: Any) -> None:
    layer._chance.save(state, prefix)


def _load_calls(layer: NoisyTorchLayer, state: dict[str, Any], prefix: str, *others: Any) -> None:
    layer._chance.load(state, prefix)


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
