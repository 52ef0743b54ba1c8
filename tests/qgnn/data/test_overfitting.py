import pytest
import pytorch_lightning as pl

from datamodules import DiabetesDataModule
from qgnn import QuantumRegressor
from tests.classical import quiet_trainer


@pytest.mark.parametrize("batch_size", [None, 8])
def test_overfit_batches_trains_on_the_same_first_batch_every_epoch(batch_size):
    seen = []

    class Watcher(pl.Callback):
        def on_train_batch_start(self, trainer, model, batch, index):
            seen.append(batch[1].tolist())

    data = DiabetesDataModule(batch_size=batch_size, n_val=10, n_test=10)
    trainer = quiet_trainer(Watcher(), overfit_batches=1, max_epochs=3)
    trainer.fit(QuantumRegressor(n_layers=1), data)
    assert seen == [data.samples("train").targets[:batch_size].tolist()] * 3
    assert "val_mse" in trainer.callback_metrics
