"""Opening a checkpoint only if it is whole, and with the code that it was trained with."""

from io import BytesIO
from pathlib import Path
from typing import IO, Any, Self

import fsspec
import pytorch_lightning as pl
import torch

from qgnn.errors import InputError
from qgnn.files import ZIP_SIGNATURE, is_whole_zip
from qgnn.internals.of_lightning import restricted_classmethod
from qgnn.models.storage.saved_code import SavedCode, add_code
from qgnn.user_code import UserCode


def parse_checkpoint(content: bytes, name: object, weights_only: bool = True) -> dict[str, Any]:
    """The checkpoint in these bytes, on the CPU. ``name`` is for the errors."""
    if content.startswith(ZIP_SIGNATURE) and not is_whole_zip(content):
        raise InputError(f"{name} is damaged: it is cut short, or does not match its own checksums")
    try:
        contents = torch.load(BytesIO(content), map_location="cpu", weights_only=weights_only)
    except Exception as error:  # torch raises whatever the damaged bytes happen to provoke
        raise InputError(
            f"{name} is damaged, is not a checkpoint, or holds objects that are unsafe to load"
        ) from error
    if not isinstance(contents, dict) or not {"state_dict", "pytorch-lightning_version"} <= set(contents):
        raise InputError(f"{name} is not a Lightning checkpoint")
    return contents


class CheckedLoading(pl.LightningModule):
    """A module whose checkpoints record a user's subclass, and are verified as they load."""

    def __init__(self) -> None:
        super().__init__()
        self._class_path = f"{type(self).__module__}.{type(self).__qualname__}"
        self._class_code = UserCode.find([self._class_path])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        add_code(checkpoint, [self._class_path], self._class_code)

    @restricted_classmethod
    def load_from_checkpoint(
        cls,
        checkpoint_path: str | Path | IO[bytes],
        map_location: Any = None,
        hparams_file: str | Path | None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **settings: Any,
    ) -> Self:
        """As Lightning's, but refuses a damaged file, or a changed circuit unless ``circuit=`` is set."""
        if isinstance(checkpoint_path, str | Path):
            with fsspec.open(str(checkpoint_path), expand=False) as file:
                content, path = file.read(), Path(checkpoint_path).expanduser()
        else:
            content, path = (
                checkpoint_path.read(),
                Path(str(getattr(checkpoint_path, "name", "the checkpoint"))),
            )
        weights_only = weights_only is not False
        contents = parse_checkpoint(content, path, weights_only)
        saved, circuit = SavedCode.of(contents, path), contents.get("hyper_parameters", {}).get("circuit")
        is_stored = isinstance(circuit, str) and "circuit" not in settings
        code = saved.recall([("model.circuit", circuit)] if is_stored else [])
        saved.log(code)
        with code.running():
            return super().load_from_checkpoint(
                BytesIO(content), map_location, hparams_file, strict, weights_only, **settings
            )
