"""The LightningModules, and what is computed from them."""

from qgnn.models.base import QuantumModel
from qgnn.models.circuit import QuantumCircuitModel
from qgnn.models.derivatives.surrogate import NoiseOrders, noise_orders, surrogate_dimension
from qgnn.models.gnn import QuantumGNN
from qgnn.models.members import Members, jacobian, members_of
from qgnn.models.regressor import QuantumRegressor
from qgnn.models.stacking import stack, stack_on
from qgnn.models.storage.checkpointed import parse_checkpoint
from qgnn.models.storage.saved_code import SavedCode, add_code

__all__ = [
    "Members",
    "NoiseOrders",
    "QuantumCircuitModel",
    "QuantumGNN",
    "QuantumModel",
    "QuantumRegressor",
    "SavedCode",
    "add_code",
    "jacobian",
    "members_of",
    "noise_orders",
    "parse_checkpoint",
    "stack",
    "stack_on",
    "surrogate_dimension",
]
