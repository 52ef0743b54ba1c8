"""The noise-order surrogate: a prediction split by how many locations the noise acted at.

Write the channel as (1 − β) Id + β N. Run with (1 − t) Id + t z N instead, the circuit gives the polynomial
Σₘ pₘ(t) ψₘ zᵐ. Its values at the roots of unity are one stack for the simulator, in complex arithmetic,
and a Fourier transform gives its coefficients, each to about 1e-16.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from qgnn.data import sample_count
from qgnn.errors import InputError
from qgnn.models.data_aware import DataAwareModel
from qgnn.models.derivatives.gradients import per_sample_gradients
from qgnn.models.readouts import Readout
from qgnn.noise import CHANNELS
from qgnn.noise.stack import StackNoise
from qgnn.tasks import Regression
from qgnn.theory import order_weight

_NEGLIGIBLE_WEIGHT = 1e-14
# Orders outside the transform fold onto those inside, so they must weigh less than its rounding.
_FOLDED_WEIGHT = 1e-18
# Dividing a coefficient by a smaller weight than this would leave ψₘ with fewer than eleven digits.
_RESOLVING_WEIGHT = 1e-5


@dataclass(frozen=True)
class NoiseOrders:
    """Row k is the order ``orders[k]``. Where an order is negligible for a sample, its rows hold zeros.

    Attributes:
        orders: (orders,) the values of m.
        weights: (orders, samples) pₘ, which differs between samples if g does.
        values: (orders, samples) ψₘ, differentiable in the model's parameters.
        jacobians: (orders, samples, parameters) Jₘ, if they were asked for.
    """

    orders: torch.Tensor
    weights: torch.Tensor
    values: torch.Tensor
    jacobians: torch.Tensor | None = None

    @property
    def prediction(self) -> torch.Tensor:
        """φ = Σ pₘ ψₘ, the noisy model's prediction."""
        return (self.weights * self.values).sum(0)

    def loss_terms(self, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """mean (φ − y)², and mean Σ_{m<m'} pₘ pₘ' (ψₘ − ψₘ')², which is the variance of ψ under p."""
        prediction = self.prediction
        spread = (self.weights * (self.values - prediction).square()).sum(0)
        return (prediction - targets).square().mean(), spread.mean()

    def loss(self, targets: torch.Tensor) -> torch.Tensor:
        fit, spread = self.loss_terms(targets)
        return fit + spread


def check_surrogate(model: Any) -> None:
    """Refuses a model whose prediction is not Σ pₘ ψₘ."""
    if not isinstance(model, DataAwareModel):
        raise InputError(f"the noise-order surrogate needs a qgnn model; got {type(model).__name__}")
    if type(model.task).loss is not Regression.loss:
        raise InputError(f"the noise-order surrogate is for a squared error, which {model.task.name} is not")
    if (outputs := model.task.n_outputs) != 1:
        raise InputError(f"the noise-order surrogate is for one target; the data has {outputs}")
    if not model.has_circuit:
        raise InputError("the noise-order surrogate needs a circuit, and model.circuit is null")
    if model.bypasses_evaluate():
        raise InputError(
            "the noise-order surrogate expands evaluate, so it cannot follow "
            f"{type(model).__name__}'s own forward or predict_members"
        )
    if not model.noise.is_uniform:
        raise InputError(
            "the noise-order surrogate describes one channel at one rate: no rules, readout_error or scale"
        )
    after = [getattr(model, name) for name in model.stages[model.stages.index("circuit") + 1 :]]
    if not all(isinstance(stage, Readout) and stage.depth <= 1 for stage in after):
        raise InputError(
            "the noise-order surrogate needs a readout that is linear in the state, unlike mlp and pooled"
        )
    if model.hparams["loss"] == "surrogate" and model.circuit.sampler:
        raise InputError("the surrogate loss is exact and cannot be sampled; leave model.shots unset")


def noise_orders(model: DataAwareModel, inputs: Any, jacobians: bool = False) -> NoiseOrders:
    """ψₘ, and on request Jₘ, of a single model, for every order whose weight is above 1e-14.

    Example:
        >>> from qgnn import Noise, QuantumRegressor
        >>> orders = noise_orders(QuantumRegressor(noise=Noise("bit_flip", 0.001)), torch.ones(5, 2))
        >>> orders.values.shape
        torch.Size([10, 5])
    """
    whole = _Expansion(model, inputs)
    wanted = whole.weights > _NEGLIGIBLE_WEIGHT
    values, derivatives = torch.zeros(()), torch.zeros(())
    missing = wanted.copy()
    while missing.any():
        # Faint orders are read at the rate t that makes them likely. N stays the same.
        window = _Expansion(model, inputs, rate=_rate_covering(missing, whole.orders, whole.g))
        likely = order_weight(whole.orders[:, None], window.rate, whole.g)
        resolved = missing & (likely >= _RESOLVING_WEIGHT)
        factors = torch.from_numpy(resolved / np.maximum(likely, _RESOLVING_WEIGHT)).to(model.device)
        values = values + factors * window.coefficients(whole.orders)
        if jacobians:
            derivatives = derivatives + factors[..., None] * window.derivatives(whole.orders)
        missing &= ~resolved
    kept = torch.from_numpy(wanted.any(1))
    weights = torch.from_numpy(whole.weights * wanted).to(values)
    return NoiseOrders(
        torch.from_numpy(whole.orders)[kept],
        weights[kept],
        values[kept],
        derivatives[kept] if jacobians else None,
    )


def surrogate_losses(
    model: DataAwareModel, inputs: Any, targets: torch.Tensor, rows: np.ndarray | None
) -> torch.Tensor:
    """Each member's surrogate loss, (members,), from (members, samples) targets."""
    losses = []
    for member in range(len(model.seeds)):
        expansion = _Expansion(model, inputs, member, None if rows is None else rows[member])
        weights, values = expansion.resolved(expansion.coefficients(expansion.orders))
        orders = NoiseOrders(torch.from_numpy(expansion.orders), weights, values)
        losses.append(orders.loss(targets[member]))
    return torch.stack(losses)


def surrogate_dimension(model: DataAwareModel, inputs: Any, regulariser: float = 1e-4) -> float:
    """Tr((A + λI)⁻¹ B), with A = Σ pₘ JₘᵀJₘ / n and B = JᵀJ / n, for a single model."""
    expansion = _Expansion(model, inputs)
    weights, jacobians = expansion.resolved(expansion.derivatives(expansion.orders))
    spread = (weights[..., None].sqrt() * jacobians).flatten(0, 1) / len(expansion.rows) ** 0.5
    mean = (weights[..., None] * jacobians).sum(0) / len(expansion.rows) ** 0.5
    if len(spread) < spread.shape[1]:
        # B lies within the span of A, which is smaller than the space of parameters.
        basis = torch.linalg.qr(spread.T).Q
        spread, mean = spread @ basis, mean @ basis
    curvature = spread.T @ spread + regulariser * torch.eye(spread.shape[1]).to(spread)
    return float((mean.T * torch.linalg.solve(curvature, mean.T)).sum())


class _Expansion:
    """One member's polynomial Σ pₘ(rate) ψₘ zᵐ for the samples ``rows``; by default at its own rate β."""

    def __init__(
        self, model: Any, inputs: Any, member: int | None = None, rows: Any = None, rate: float | None = None
    ) -> None:
        check_surrogate(model)
        if member is None and model.stacked:
            raise InputError("noise orders are those of a single model; pass model.member(i)")
        self.model, self.inputs, self.member = model, inputs, member or 0
        self.rows = np.arange(sample_count(inputs)) if rows is None else rows
        self.g = g = model.noisy_locations(inputs)[self.rows]
        noise = model.noises[self.member]
        self.rate = rate = noise.beta if rate is None else rate
        weights = order_weight(np.arange(g.max() + 1)[:, None], rate, g)
        lowest, highest = np.flatnonzero(weights.max(1) > _FOLDED_WEIGHT)[[0, -1]]
        self.orders, self.weights = np.arange(lowest, highest + 1), weights[lowest : highest + 1]
        # The polynomial is real, so half of the roots are enough.
        self._period = len(self.orders) | 1
        roots = np.exp(2j * np.pi * np.arange(self._period // 2 + 1) / self._period)
        error = CHANNELS[noise.channel].error_map(noise.beta)
        matrices = (1 - rate) * np.eye(4) + rate * roots[:, None, None] * error
        self._noise = StackNoise.of([noise] * len(roots), matrices)
        self._rows = np.tile(self.rows, (len(roots), 1))
        self._bias = f"{model.stages[-1]}.bias0"
        # The state's trace is not 1 here, and the readout's bias must scale with it as all else does.
        self._traces = torch.from_numpy((1 - rate + rate * roots[:, None]) ** g).to(model.device)

    def coefficients(self, orders: np.ndarray) -> torch.Tensor:
        """pₘ ψₘ, (orders, samples)."""
        parameters = {
            name: value[self.member].expand(len(self._rows), *value.shape[1:])
            for name, value in self.model.member_parameters().items()
        }
        bias = parameters.get(self._bias, 0)
        values = self.model.evaluate_members(parameters, self.inputs, self._rows, self._noise)
        return self._transformed(values + bias * (self._traces - 1), orders)

    def derivatives(self, orders: np.ndarray) -> torch.Tensor:
        """pₘ Jₘ, (orders, samples, parameters)."""
        members = np.full(len(self._rows), self.member)
        values = per_sample_gradients(self.model, members, self.inputs, self._rows, self._noise, Regression())
        values = values[:, :, 0].to(torch.complex128)
        trainable = [(name, value) for name, value in self.model.named_parameters() if value.requires_grad]
        sizes = [value.numel() // len(self.model.seeds) for _, value in trainable]
        values[..., np.repeat([name == self._bias for name, _ in trainable], sizes)] = self._traces[..., None]
        return self._transformed(values, orders)

    def resolved(self, coefficients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """pₘ, and coefficients divided by it: accurate in any sum that pₘ weights again."""
        weights = torch.from_numpy(self.weights * (self.weights > _NEGLIGIBLE_WEIGHT)).to(coefficients)
        factors = torch.where(weights > 0, 1 / weights, 0)
        return weights, coefficients * factors.view(*factors.shape, *[1] * (coefficients.ndim - 2))

    def _transformed(self, values: torch.Tensor, orders: np.ndarray) -> torch.Tensor:
        return torch.fft.irfft(values.conj(), self._period, 0)[torch.from_numpy(orders % self._period)]


def _rate_covering(missing: np.ndarray, orders: np.ndarray, g: np.ndarray) -> float:
    """The highest rate at which the lowest missing order, as a share of its g, is still resolved."""
    shares = np.where(missing, orders[:, None] / np.maximum(g, 1), np.inf)
    order, sample = np.unravel_index(shares.argmin(), shares.shape)
    rates = np.linspace(shares.min(), 1, 2000)
    return float(rates[order_weight(orders[order], rates, g[sample]) >= 2 * _RESOLVING_WEIGHT][-1])
