"""The LightningModules, and what is computed from them."""

from qgnn.models.base import QuantumModel
from qgnn.models.circuit import QuantumCircuitModel
from qgnn.models.derivatives.slopes import location_chances, noise_jacobian, noise_locations, noise_slopes
from qgnn.models.derivatives.surrogate import NoiseOrders, noise_orders, surrogate_dimension
from qgnn.models.drawing import draw
from qgnn.models.gnn import QuantumGNN
from qgnn.models.hybrid import HybridNetwork
from qgnn.models.inspection import describe_routes, noises_of, purities, routes_of
from qgnn.models.members import Members, jacobian, members_of
from qgnn.models.raw_rows import predict
from qgnn.models.regressor import QuantumRegressor
from qgnn.models.stacking import CannotStack, stack, stack_on
from qgnn.models.storage.checkpointed import parse_checkpoint
from qgnn.models.storage.saved_code import SavedCode, add_code

__all__ = [
    "CannotStack",
    "HybridNetwork",
    "Members",
    "NoiseOrders",
    "QuantumCircuitModel",
    "QuantumGNN",
    "QuantumModel",
    "QuantumRegressor",
    "SavedCode",
    "add_code",
    "describe_routes",
    "draw",
    "jacobian",
    "location_chances",
    "members_of",
    "noise_jacobian",
    "noise_locations",
    "noise_orders",
    "noise_slopes",
    "noises_of",
    "parse_checkpoint",
    "predict",
    "purities",
    "routes_of",
    "stack",
    "stack_on",
    "surrogate_dimension",
]
