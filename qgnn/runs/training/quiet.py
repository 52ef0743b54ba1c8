"""Lightning without its banners, and with its refusals and exits turned into plain exceptions."""

import logging
import signal
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from qgnn.errors import InputError

_PACKAGES = ("pytorch_lightning", "lightning_fabric")
# Advice that does not apply to small in-memory data sets, or to what qgnn sets up on purpose.
_IRRELEVANT_WARNINGS = (
    r"The number of training batches .* is smaller than the logging interval",
    r".* does not have many workers",
    r"[GT]PU available but not used",
    r"The `srun` command is available",
    r"You defined a `validation_step` but have no `val_dataloader`",
    r"You passed in a `val_dataloader` but have no `validation_step`",
    r"Total length of .* across ranks is zero",
    r"Be aware that when using `ckpt_path`, callbacks used to create the checkpoint",
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",
    r"`torch.jit.script` is deprecated",  # from importing PyG under torch 2.14
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, _PACKAGES)}
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        for logger in levels:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            for message in _IRRELEVANT_WARNINGS:
                warnings.filterwarnings("ignore", message)
            yield
    except (MisconfigurationException, RuntimeError, ValueError) as error:
        # Lightning refuses settings with all three.
        *_, (origin, _) = traceback.walk_tb(error.__traceback__)
        if not origin.f_globals.get("__name__", "").startswith(_PACKAGES):
            raise
        raise InputError("trainer: " + " ".join(str(error).split())) from error
    except SIGTERMException:
        # Lightning's own exit status would be 0.
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        # On Ctrl-C Lightning ignores further ones and exits.
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from None
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
