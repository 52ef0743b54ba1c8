"""A user's network in torch's default precision, on data that is kept in float64."""

import pytest
import torch

from callbacks import EffectiveDimension, GeneralizationGap
from datamodules import DiabetesDataModule, QM9DataModule
from tests.classical import Network, quiet_trainer

pytestmark = pytest.mark.filterwarnings("ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning")


@pytest.mark.parametrize("precision", ["32-true", "64-true"])
def test_a_float32_network_trains_and_is_measured(precision):
    model, data, gap = Network().float(), DiabetesDataModule(), GeneralizationGap()
    quiet_trainer(gap, EffectiveDimension(), max_epochs=2, precision=precision).fit(model, data)
    test = data.samples("test")
    expected = (model.double()(test.inputs)[:, 0] - test.targets).square().mean().item()
    assert gap.latest["test_mse"][0] == pytest.approx(expected, rel=1e-5)


class AtomCounter(Network):
    def training_step(self, batch, batch_idx):
        self.seen = batch.x.dtype, batch.y.dtype
        return torch.nn.functional.mse_loss(self(batch.ptr.diff().float()[:, None])[:, 0], batch.y)


def test_molecules_keep_their_whole_numbers():
    data = QM9DataModule(heavy_atoms=4, n_train=8, pool=8, n_test=4)
    quiet_trainer(max_epochs=1).fit(model := AtomCounter(n_features=1).float(), data)
    assert model.seen == (torch.int64, torch.float32)
    assert data.samples("train").targets.dtype == torch.float64
