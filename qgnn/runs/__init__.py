"""Configs, and the runs that they describe."""

from qgnn.runs.building import build_datamodule, build_model, load_config, resolve_config, seed_globally
from qgnn.runs.checkpoint import SavedRun
from qgnn.runs.exact_resume import ExactResume
from qgnn.runs.members import can_stack, member_settings, with_member
from qgnn.runs.run_config import ClassSpec, RunConfig, is_member_setting
from qgnn.runs.stacks import Outcome, train_stack

__all__ = [
    "ClassSpec",
    "ExactResume",
    "Outcome",
    "RunConfig",
    "SavedRun",
    "build_datamodule",
    "build_model",
    "can_stack",
    "is_member_setting",
    "load_config",
    "member_settings",
    "resolve_config",
    "seed_globally",
    "train_stack",
    "with_member",
]
