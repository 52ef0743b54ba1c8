"""Configs, and the runs that they describe."""

from qgnn.runs.config.run_config import ClassSpec, RunConfig, is_member_setting
from qgnn.runs.loading import load
from qgnn.runs.precedence import CommandSettings
from qgnn.runs.resuming.exact_resume import ExactResume
from qgnn.runs.saving.saved_run import SavedRun
from qgnn.runs.training.building import build_datamodule, build_model, load_config, seed_globally
from qgnn.runs.training.in_folder import run_in_folder
from qgnn.runs.training.in_memory import Outcome, train_stack

__all__ = [
    "ClassSpec",
    "CommandSettings",
    "ExactResume",
    "Outcome",
    "RunConfig",
    "SavedRun",
    "build_datamodule",
    "build_model",
    "is_member_setting",
    "load",
    "load_config",
    "run_in_folder",
    "seed_globally",
    "train_stack",
]
