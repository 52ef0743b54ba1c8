"""The settings in which the members of a stack may differ: seed, β and σ."""

from __future__ import annotations

from copy import deepcopy

from qgnn.errors import InputError, check_integer, check_number
from qgnn.runs.config import Config, is_quantum
from qgnn.runs.importing import import_class

# Each number's update depends on its own gradients alone.
_ELEMENTWISE_OPTIMIZERS = frozenset(
    ["ASGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Rprop", "SGD"]
)


def member_settings(config: Config) -> tuple[int | None, float | None, float]:
    """(seed, β, σ). The first two are None for a model that has no such setting."""
    arguments = config["model"]["init_args"]
    noise = arguments.get("noise")
    beta = noise.get("beta") if isinstance(noise, dict) else None
    return arguments.get("seed"), beta, config["programming"]["sigma"]


def with_member(
    config: Config, seed: int | None = None, beta: float | None = None, sigma: float | None = None
) -> Config:
    """A copy of a resolved config with whichever of these are given, as ``resolve_config`` would set them."""
    config = deepcopy(config)
    arguments, name = config["model"]["init_args"], config["model"]["class_path"]
    if seed is not None:
        if "seed" not in arguments:
            raise InputError(f"model.seed: {name} has no seed; vary seed_everything instead")
        check_integer("model.seed", seed, least=0)
        arguments["seed"] = int(seed)
    if beta is not None:
        if member_settings(config)[1] is None:
            raise InputError(f"model.noise.beta: {name} has no such setting")
        check_number("model.noise.beta", beta, most=1)
        arguments["noise"]["beta"] = float(beta)
    if sigma is not None:
        check_number("programming.sigma", sigma)
        config["programming"]["sigma"] = float(sigma)
    return config


def can_stack(config: Config) -> bool:
    """Whether each member of a stack of such runs would train exactly as it does alone."""
    trainer, optimizer, scheduler = config["trainer"], config["optimizer"], config["lr_scheduler"]
    return (
        is_quantum(config)
        and config["model"]["init_args"].get("backend", "fast") == "fast"
        and (not optimizer or _torch_name(optimizer) in _ELEMENTWISE_OPTIMIZERS)
        and (not scheduler or _torch_name(scheduler) not in (None, "ReduceLROnPlateau"))
        # A callback, a time limit or a loss scaler would act on all the members for the sake of one.
        and not trainer["callbacks"]
        and not trainer["max_time"]
        and "16" not in str(trainer["precision"])
    )


def _torch_name(spec: Config) -> str | None:
    """The class's name, if it is one of torch's own optimizers or schedulers."""
    found = import_class(spec["class_path"])
    return found.__name__ if found.__module__.startswith("torch.optim.") else None
