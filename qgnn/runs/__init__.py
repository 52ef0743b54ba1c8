"""Configs, and the runs that they describe."""

from qgnn.runs.building import build_datamodule, build_model, resolve_config
from qgnn.runs.exact_resume import ExactResume
from qgnn.runs.members import can_stack, member_settings, with_member
from qgnn.runs.stacks import Outcome, train_stack

__all__ = [
    "ExactResume",
    "Outcome",
    "build_datamodule",
    "build_model",
    "can_stack",
    "member_settings",
    "resolve_config",
    "train_stack",
    "with_member",
]
