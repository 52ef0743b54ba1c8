"""Only qgnn.internals uses Lightning's and torch's private members, and they are where it expects them."""

import ast
import inspect
import re
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities import CombinedLoader
from torch.utils.data import DataLoader

from qgnn.internals import of_lightning, of_torch
from qgnn.internals.of_lightning import FitLoop, Position, is_mid_epoch
from tests.classical import Network, Points, quiet_trainer

ROOT = Path(__file__).parents[2]
LIBRARIES = ("torch", "pytorch_lightning", "lightning_fabric")
# These have no underscore, but lead into Lightning's loops, which are private classes.
LOOPS = {"fit_loop", "epoch_loop", "val_loop", "validate_loop", "test_loop", "predict_loop"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@pytest.fixture(scope="module")
def members():
    """The names in the objects of both libraries that our code handles."""
    trainer, module = quiet_trainer(), pl.LightningModule()
    module.save_hyperparameters({"a": 1})
    weight = torch.nn.Parameter(torch.ones(1))
    owners = [trainer, trainer.strategy, trainer.fit_loop, trainer.fit_loop.epoch_loop, trainer.test_loop]
    owners += [module, module.state_dict(), pl.LightningDataModule(), pl.Callback(), CombinedLoader([])]
    owners += [torch, torch._C, torch.autograd, torch.autograd.forward_ad, weight, DataLoader([0])]
    return {name for owner in [*owners, torch.optim.SGD([weight])] for name in dir(owner)}


def names_used(source):
    """Attributes that a file reads, writes or names in text, less those that it gives its own classes."""
    used, own = set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case (
                ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store(), attr=name)
                | ast.FunctionDef(name=name)
            ):
                own.add(name)
            case ast.Attribute(attr=name):
                used.add(name)
            case ast.Call(
                func=ast.Name(id="getattr" | "setattr" | "hasattr"), args=[_, ast.Constant(value=name), *_]
            ):
                used.add(name)
    return used - own


def private_uses(source, members):
    paths = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths += [f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names]
        elif isinstance(node, ast.Attribute) and "(" not in (path := ast.unparse(node)):
            paths.append(path)
    parts = {part for path in paths if path.split(".")[0] in (*LIBRARIES, "pl") for part in path.split(".")}
    used = names_used(source)
    return set(filter(is_private, parts | (used & members))) | (used & LOOPS)


@pytest.mark.parametrize(
    "source",
    [
        "trainer._checkpoint_connector.dump_checkpoint()",
        "self._hparams_initial.update(settings)",
        "getattr(state, '_metadata', {})",
        "from torch.utils._pytree import tree_map",
        "torch.nn.functional._threshold(x)",
        "trainer.fit_loop.epoch_progress",
    ],
)
def test_private_use_is_recognised(source, members):
    assert private_uses(source, members)


def test_no_other_file_uses_a_private_member(members):
    paths = [path for top in ("qgnn", "callbacks", "datamodules") for path in (ROOT / top).rglob("*.py")]
    found = {
        str(path.relative_to(ROOT)): uses
        for path in paths
        if path.parent.name != "internals" and (uses := private_uses(path.read_text("utf-8"), members))
    }
    assert found == {}


@pytest.mark.parametrize(("module", "known"), [(of_lightning, "_skip_next_val"), (of_torch, "_modules")])
def test_every_private_member_still_exists(module, known, members):
    """Assigning to one that has been renamed would raise no error."""
    names = {
        name
        for name in names_used(inspect.getsource(module))
        if re.match("_[^_]|on_(advance|run|iter)", name)
    }
    assert known in names and names <= members


def test_the_added_hooks_are_called_in_order_and_know_the_position(tmp_path):
    calls = []

    class Watcher(pl.Callback):
        def on_train_start(self, trainer, model):
            loop = FitLoop(trainer)

            def batch_closes(close):
                calls.append((loop.position(False), loop.stops_early))
                close()

            loop.watch(lambda: calls.append("epoch"), lambda: calls.append("loader"), batch_closes)

    trainer = quiet_trainer(Watcher(), max_steps=3)
    trainer.fit(Network(), Points(n_train=10))
    first, second, third = (
        Position(epoch, batches, 2, batches == 2, False, False, steps)
        for steps, (epoch, batches) in enumerate([(0, 1), (0, 2), (1, 1)])
    )
    assert calls == ["epoch", "loader", (first, False), (second, False), "epoch", "loader", (third, True)]
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    assert is_mid_epoch(torch.load(tmp_path / "a.ckpt"))
