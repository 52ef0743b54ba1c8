"""The callbacks on a plain LightningModule, where the answers have closed forms."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from callbacks import EffectiveDimension, GeneralizationGap, NoiseProgramming, OutputGradientNorm, moments
from qgnn import InputError
from qgnn.models import Members
from tests.classical import Network, Points, quiet_trainer, weights

pytestmark = pytest.mark.filterwarnings("ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning")


def fit(*callbacks, data=None, max_epochs=3, model=None, **settings):
    torch.manual_seed(0)
    model = model or Network()
    trainer = quiet_trainer(*callbacks, max_epochs=max_epochs, **settings)
    trainer.fit(model, datamodule=data or Points())
    return model, trainer


def mse(model, dataset):
    inputs, targets = dataset.tensors
    return (model.eval()(inputs).squeeze(1) - targets).square().mean().item()


def test_gap_covers_whole_splits_though_the_loader_drops_rows():
    data = Points()
    model, trainer = fit(GeneralizationGap(), data=data, model=Network(hidden=4, dropout=0.5))
    expected = {f"{split}_mse": mse(model, getattr(data, split)) for split in ("train", "val", "test")}
    expected["gen_gap"] = expected["test_mse"] - expected["train_mse"]
    assert {name: trainer.callback_metrics[name].item() for name in expected} == pytest.approx(expected)


def test_gap_uses_the_validation_loader_when_there_is_no_test_split():
    data, model, gap = Points(), Network(), GeneralizationGap()
    quiet_trainer(gap, max_epochs=1).fit(model, DataLoader(data.train, 5), DataLoader(data.val, 5))
    assert gap.latest["gen_gap"] == pytest.approx(mse(model, data.val) - mse(model, data.train))


@pytest.mark.parametrize("n_train", [23, 1100])
def test_a_linear_models_jacobian_is_its_design_matrix(n_train):
    data, d_eff, gamma = Points(n_train), EffectiveDimension(regulariser=0.5), OutputGradientNorm()
    fit(d_eff, gamma, data=data, max_epochs=1, limit_train_batches=1)
    design = np.column_stack([data.train.tensors[0], np.ones(n_train)])
    fisher = design.T @ design / n_train
    assert d_eff.latest["d_eff"] == pytest.approx(np.trace(np.linalg.solve(fisher + 0.5 * np.eye(3), fisher)))
    assert gamma.latest["gamma"][0] == pytest.approx(np.sqrt(np.diag(fisher)))
    assert "d_eff_circuit" not in d_eff.latest


def test_more_parameters_than_samples_gives_the_same_spectrum():
    data, d_eff = Points(), EffectiveDimension()
    model, _ = fit(d_eff, data=data, model=Network(hidden=20))
    rows = [torch.autograd.grad(model(row).sum(), list(model.parameters())) for row in data.train.tensors[0]]
    jacobian = torch.stack([torch.cat([part.flatten() for part in row]) for row in rows]).numpy()
    expected = np.linalg.svd(jacobian, compute_uv=False) ** 2 / 23
    assert d_eff.latest["eigenvalues"][0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("schedule", "epochs"),
    [
        ({"every_n_epochs": 3}, [3, 6, 7]),
        ({"every_n_epochs": 0}, [7]),
        ({"epochs": [0, 2, 99]}, [0, 2, 7]),
        ({"epochs": [1], "every_n_epochs": 4}, [1, 4, 7]),
        ({}, [1, 2, 3, 4, 5, 6, 7]),
    ],
)
def test_schedule(schedule, epochs):
    gap = GeneralizationGap(**schedule)
    fit(gap, max_epochs=7)
    assert {epoch: entry["step"] for epoch, entry in gap.history.items()} == {e: 4 * e for e in epochs}


def test_a_fit_that_stops_within_an_epoch_is_measured_after_its_last_update():
    data, gap = Points(), GeneralizationGap(every_n_epochs=0)
    model, _ = fit(NoiseProgramming(0.1), gap, data=data, max_epochs=-1, max_steps=6)
    assert gap.latest["train_mse"] == pytest.approx(mse(model, data.train))


def test_one_jacobian_serves_both_measurements(mocker):
    spy = mocker.spy(Members, "jacobians")
    d_eff, gamma = EffectiveDimension(epochs=[2]), OutputGradientNorm(epochs=[1, 2])
    fit(gamma, d_eff)
    assert (spy.call_count, list(d_eff.history), list(gamma.history)) == (3, [2, 3], [1, 2, 3])


def test_measuring_leaves_the_trajectory_alone():
    def final(*callbacks):
        torch.manual_seed(1)
        return weights(fit(*callbacks, model=Network(hidden=4, dropout=0.3))[0])

    measuring = [kind(1, [0]) for kind in (GeneralizationGap, EffectiveDimension, OutputGradientNorm)]
    assert torch.equal(final(), final(*measuring))


def test_a_spectrum_beyond_the_limit_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(moments, "MAX_BYTES", 64)
    model = Network()
    before = weights(model)
    with pytest.raises(InputError, match=r"d_eff\.enabled"):
        fit(EffectiveDimension(), model=model)
    assert torch.equal(weights(model), before)


class Frozen(Network):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


@pytest.mark.parametrize(("accumulate", "steps"), [(1, 12), (3, 6), (4, 3)])
def test_programming_adds_variance_once_an_optimizer_step(accumulate, steps):
    model = Frozen(hidden=2000)
    before = weights(model)
    _, trainer = fit(NoiseProgramming(0.01, seed=3), model=model, accumulate_grad_batches=accumulate)
    shifts = weights(model) - before
    assert trainer.global_step == steps
    assert shifts.var().item() == pytest.approx(steps * 0.01**2, rel=0.05)
    assert abs(shifts.mean().item()) < 0.002


def test_programming_has_a_stream_of_its_own():
    def final(*callbacks):
        return weights(fit(*callbacks)[0]), torch.get_rng_state()

    plain, seeded = final(), final(NoiseProgramming(0.1, seed=1))
    assert torch.equal(plain[1], seeded[1])
    assert torch.equal(plain[0], final(NoiseProgramming(0.0))[0])
    assert torch.equal(seeded[0], final(NoiseProgramming(0.1, seed=1))[0])
    assert not torch.equal(seeded[0], final(NoiseProgramming(0.1, seed=2))[0])


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: NoiseProgramming(-0.1), "sigma"),
        (lambda: NoiseProgramming([0.1, float("nan")]), "sigma"),
        (lambda: fit(NoiseProgramming([0.1, 0.2])), "2 values for 1 member"),
        (lambda: GeneralizationGap(every_n_epochs=-1), "every_n_epochs"),
        (lambda: OutputGradientNorm(epochs=[1.5]), "epochs"),
        (lambda: EffectiveDimension(regulariser=0), "regulariser"),
        (lambda: fit(EffectiveDimension(surrogate=True)), "surrogate"),
    ],
)
def test_bad_settings_are_named(make, named):
    with pytest.raises(InputError, match=named):
        make()
