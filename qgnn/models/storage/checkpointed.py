"""What a model adds to its checkpoints, and what it checks as it loads one."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import fsspec
import torch

from qgnn.data import History
from qgnn.errors import InputError
from qgnn.files import ZIP_SIGNATURE, is_whole_zip
from qgnn.internals.of_lightning import cli_class_keys, is_in_a_run, restricted_classmethod
from qgnn.internals.of_torch import root_metadata
from qgnn.models.data_aware import MEMORY, DataAwareModel
from qgnn.models.named_code import NamedCode
from qgnn.models.storage import format1
from qgnn.models.storage.saved_code import SavedCode, add_code
from qgnn.user_code import UserCode

FORMAT = 2


class CheckpointedModel(DataAwareModel):
    """The part of ``QuantumModel`` that saves and loads."""

    code_settings: ClassVar[tuple[str, ...]] = ()
    """The init arguments that name a user's code, which is checked before it runs."""
    _named: Mapping[str, NamedCode] = {}

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._cli_keys = cli_class_keys()
        self._class_path = f"{type(self).__module__}.{type(self).__qualname__}"
        self._class_code = UserCode.find([self._class_path])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        add_code(checkpoint, [self._class_path], self._class_code)
        for named in self._named.values():
            add_code(checkpoint, [named.name], named.code)
        is_ours = self._class_path.startswith("qgnn.models.")
        class_path = f"qgnn.{type(self).__qualname__}" if is_ours else self._class_path
        checkpoint["qgnn"] = {"format": FORMAT, "class_path": class_path} | self.memory()
        if self.circuit.sampler:
            checkpoint["qgnn"]["shots"] = self.circuit.sampler.state_dict()
        # Restoring this copy would undo what a resumed fit adds.
        root_metadata(checkpoint.get("state_dict")).pop(MEMORY, None)
        if "hyper_parameters" in checkpoint:
            checkpoint["hyper_parameters"] = checkpoint["hyper_parameters"] | self._cli_keys

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not (header := checkpoint.get("qgnn")):
            raise InputError("this checkpoint was not written by a qgnn model")
        if (found := header["format"]) > FORMAT:
            raise InputError(f"this checkpoint has format {found}, newer than {FORMAT}; upgrade qgnn")
        if found == 1:
            history = format1.history_of(self, checkpoint)
        else:
            history = header["history"] and History.from_dict(header["history"])
        self.recall(header.get("sizes") or format1.sizes_in(checkpoint), history)
        _check_shapes(self.state_dict(), checkpoint["state_dict"])
        # Lightning restores a checkpoint only after it has set everything up.
        if is_in_a_run(self):
            DataAwareModel.setup(self, self.trainer.state.fn or "")
        shots = header.get("shots")
        if self.circuit.sampler and shots and checkpoint["hyper_parameters"]["seed"] == self.seeds[0]:
            self.circuit.sampler.load_state_dict(shots)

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
        """As Lightning's, but refuses a damaged file, and changed code that ``settings`` do not name."""
        if isinstance(checkpoint_path, str | Path):
            with fsspec.open(str(checkpoint_path), expand=False) as file:
                content, path = file.read(), Path(checkpoint_path).expanduser()
        else:
            content = checkpoint_path.read()
            path = Path(str(getattr(checkpoint_path, "name", "the checkpoint")))
        weights_only = weights_only is not False
        contents = parse_checkpoint(content, path, weights_only)
        saved, stored = SavedCode.of(contents, path), contents.get("hyper_parameters", {})
        unnamed = [key for key in cls.code_settings if stored.get(key) and key not in settings]
        code = saved.recall((f"model.{key}", stored[key]) for key in unnamed)
        saved.log(code)
        with code.running():
            return super().load_from_checkpoint(
                BytesIO(content), map_location, hparams_file, strict, weights_only, **settings
            )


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


def _check_shapes(*states: Mapping[str, Any]) -> None:
    # A layer saves its count of draws only once it has drawn.
    own, theirs = (
        {name: tuple(value.shape) for name, value in state.items() if not name.endswith(".random_calls")}
        for state in states
    )
    for name in own.keys() | theirs.keys():
        if own.get(name) != theirs.get(name):
            raise InputError(
                f"the checkpoint does not fit the model: {name} has shape {theirs.get(name)} there "
                f"and {own.get(name)} here"
            )
