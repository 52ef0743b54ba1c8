"""Tables, the inputs that a model takes unless it says otherwise."""

from dataclasses import dataclass
from typing import Any

import torch

from qgnn.errors import InputError


@dataclass(frozen=True)
class TableInputs:
    """How a model takes (samples, features) inputs. Their width is its init argument named ``setting``.

    Until it has a width, the model takes the ``unset`` one; or any; or with ``needs_width`` none.
    """

    setting: str = "n_features"
    unset: int | None = None
    needs_width: bool = False

    def sizes(self, inputs: Any) -> dict[str, int]:
        is_table = isinstance(inputs, torch.Tensor) and inputs.ndim == 2
        return {self.setting: inputs.shape[1]} if is_table else {}

    def example(self, model: Any) -> torch.Tensor:
        return torch.ones(1, model.hparams.get(self.setting) or self.unset or 2, dtype=torch.float64)

    def check(self, model: Any, inputs: Any) -> None:
        if not self.sizes(inputs):
            got = f"shape {tuple(inputs.shape)}" if torch.is_tensor(inputs) else type(inputs).__name__
            raise InputError(
                f"{type(model).__name__} takes a (samples, features) table; the data gives {got}"
            )
        expected, width = model.hparams.get(self.setting) or self.unset, inputs.shape[1]
        if expected is None and self.needs_width:
            raise InputError(f"give {self.setting}, or fit the model first, so that it can size its layers")
        if expected not in (None, width):
            raise InputError(f"model.{self.setting} is {expected}, but the data has {width} features")
