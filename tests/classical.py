"""A model and a datamodule as a user might write them, with nothing from qgnn."""

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, TensorDataset


class Network(pl.LightningModule):
    """Linear if ``hidden`` is 0."""

    def __init__(self, n_features: int = 2, hidden: int = 0, dropout: float = 0.0):
        super().__init__()
        self.save_hyperparameters()
        first = [torch.nn.Linear(n_features, hidden), torch.nn.Tanh()] if hidden else []
        last = torch.nn.Linear(hidden or n_features, 1)
        self.layers = torch.nn.Sequential(*first, torch.nn.Dropout(dropout), last).double()

    def forward(self, inputs):
        return self.layers(inputs)

    def training_step(self, batch, batch_idx):
        inputs, targets = batch
        return (self(inputs).squeeze(1) - targets).square().mean()

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", self.training_step(batch, batch_idx))

    def test_step(self, batch, batch_idx):
        self.log("test_loss", self.training_step(batch, batch_idx))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.05)


class Classifier(pl.LightningModule):
    """Linear, in float32. With one output it takes that as the logit of the second class."""

    def __init__(self, n_features: int = 2, outputs: int = 3):
        super().__init__()
        self.linear = torch.nn.Linear(n_features, outputs)

    def forward(self, inputs):
        return self.linear(inputs)

    def training_step(self, batch, batch_idx):
        logits, labels = self(batch[0]), batch[1]
        if logits.shape[1] == 1:
            return torch.nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float())
        return torch.nn.functional.cross_entropy(logits, labels)

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", self.training_step(batch, batch_idx))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.05)


class Points(pl.LightningDataModule):
    """Its training loader shuffles, and drops the last 3 of 23 rows."""

    def __init__(self, n_train: int = 23, own_generator: bool = False):
        super().__init__()
        generator = torch.Generator().manual_seed(5)
        inputs = torch.rand(n_train + 18, 2, generator=generator, dtype=torch.float64) * 3
        targets = inputs[:, 0].sin() * inputs[:, 1].cos()
        sizes = [n_train, 7, 11]
        self.train, self.val, self.test = map(TensorDataset, inputs.split(sizes), targets.split(sizes))
        self.generator = generator if own_generator else None

    def train_dataloader(self):
        return DataLoader(self.train, 5, shuffle=True, drop_last=True, generator=self.generator)

    def val_dataloader(self):
        return DataLoader(self.val, 4)

    def test_dataloader(self):
        return DataLoader(self.test, 4)


class Interrupt(pl.Callback):
    """Presses Ctrl-C in the middle of an epoch."""

    def __init__(self, step: int):
        self.step = step

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.step:
            raise KeyboardInterrupt


def quiet_trainer(*callbacks, **settings):
    silent = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    return pl.Trainer(**{"accelerator": "cpu", "callbacks": list(callbacks), **silent, **settings})


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().clone()
