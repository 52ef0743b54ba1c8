"""The LightningModules, and what is computed from them."""

from qgnn.models.base import QuantumModel
from qgnn.models.circuit import QuantumCircuitModel
from qgnn.models.gnn import QuantumGNN
from qgnn.models.jacobians import jacobian, member_jacobians
from qgnn.models.regressor import QuantumRegressor
from qgnn.models.stacking import stack
from qgnn.models.surrogate import NoiseOrders, check_surrogate, noise_orders, surrogate_dimension

__all__ = [
    "NoiseOrders",
    "QuantumCircuitModel",
    "QuantumGNN",
    "QuantumModel",
    "QuantumRegressor",
    "check_surrogate",
    "jacobian",
    "member_jacobians",
    "noise_orders",
    "stack",
    "surrogate_dimension",
]
