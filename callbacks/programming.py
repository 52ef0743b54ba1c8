"""Noise on the parameters themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from qgnn.errors import InputError, check_integer, check_number
from qgnn.models import members_of
from qgnn.streams import Stream


class NoiseProgramming(pl.Callback):
    """θ ← θ + σξ after every optimizer step, with a fresh ξ ~ N(0, I).

    Each member of a stack draws from a stream that depends on its seed alone, so it moves as it would in
    its own fit, and so does every replica under DDP. Checkpoints save the streams.
    """

    def __init__(
        self, sigma: float | Sequence[float] = 0.0, seed: int | None = None, readout: bool = False
    ) -> None:
        """
        Args:
            sigma: The strength σ, in radians for a gate's angle; for a stack, one for all or one each.
            seed: Seeds the stream. By default the model's seed, or torch's for a model without one.
            readout: Also perturb the classical parameters of a model that has a circuit.
        """
        sigmas = list(sigma) if isinstance(sigma, list | tuple | np.ndarray) else [sigma]
        for value in sigmas:
            check_number("programming.sigma", value)
        if seed is not None:
            check_integer("programming.seed", seed, least=0)
        self.sigmas = np.array(sigmas, dtype=float)
        self.seed = seed
        self.readout = readout
        self._torch_seed = 0
        self._streams: dict[int, np.random.Generator] = {}

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if stage == "fit" and trainer.global_step == 0:
            self._torch_seed = trainer.strategy.broadcast(torch.initial_seed())
            self._streams = {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        model = members_of(pl_module)
        members = self._members = model.count
        if len(self.sigmas) not in (1, members):
            raise InputError(f"programming.sigma has {len(self.sigmas)} values for {members} member(s)")
        seeds = (model.seeds or [self._torch_seed]) if self.seed is None else [self.seed]
        # Members with one seed draw the same numbers, so they draw them once.
        self._stream_of_member = np.array([list(dict.fromkeys(seeds)).index(seed) for seed in seeds])
        self._streams = {int(seed): self._streams.get(seed) or Stream.PROGRAMMING.of(seed) for seed in seeds}
        self._parameters = (not self.readout and model.circuit_parameters) or model.trainable
        self._sizes = [parameter.numel() // members for parameter in self._parameters]
        self._step = trainer.global_step

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if self.sigmas.any():
            # global_step counts optimizer steps, so it stands still while gradients accumulate.
            for _step in range(self._step, trainer.global_step):
                self._perturb()
            self._step = trainer.global_step

    @torch.no_grad()
    def _perturb(self) -> None:
        draws = np.stack([stream.standard_normal(sum(self._sizes)) for stream in self._streams.values()])
        shifts = torch.from_numpy(self.sigmas[:, None] * draws[self._stream_of_member])
        parts = shifts.expand(self._members, -1).split(self._sizes, dim=1)
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.add_(part.reshape(parameter.shape).to(parameter))

    def state_dict(self) -> dict[str, Any]:
        states = {seed: stream.bit_generator.state for seed, stream in self._streams.items()}
        return {"torch_seed": self._torch_seed, "streams": states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._torch_seed = state_dict["torch_seed"]
        self._streams = {seed: np.random.default_rng() for seed in state_dict["streams"]}
        for seed, state in state_dict["streams"].items():
            self._streams[seed].bit_generator.state = state
