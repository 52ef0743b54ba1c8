"""Lightning's private members are where qgnn.internals expects them."""

import ast
import inspect
import re

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities import CombinedLoader

from qgnn.internals import of_lightning
from qgnn.internals.of_lightning import FitLoop, Position, is_mid_epoch
from tests.classical import Network, Points, quiet_trainer


def test_every_private_member_still_exists():
    """Assigning to one that has been renamed would raise no error."""
    trainer = quiet_trainer()
    owners = [trainer.fit_loop, trainer.fit_loop.epoch_loop, CombinedLoader([]), FitLoop(trainer), Network()]
    nodes = ast.walk(ast.parse(inspect.getsource(of_lightning)))
    names = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and re.match("_|on_(advance|run|iteration)", node.attr)
    }
    assert "_skip_next_val" in names
    assert {name for name in names if not any(name in dir(owner) for owner in owners)} == set()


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
