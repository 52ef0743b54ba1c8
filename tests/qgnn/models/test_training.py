"""What all models share: stacks, Jacobians, the training loop and checkpoints."""

import pennylane as qml
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.cli import LightningCLI
from torch.utils.data import DataLoader, TensorDataset

import qgnn
from datamodules import DiabetesDataModule, QM9DataModule
from qgnn.data import Molecules, Samples, SplitDataModule, unpack
from qgnn.engines.pauli.running import execute
from tests.molecules import MIXED, batch_of
from tests.oracle import assert_same
from tests.projects import save_model


def own_circuit(inputs, scale, weights):
    qml.AngleEmbedding(torch.tanh(inputs * scale), range(2))
    qml.BasicEntanglerLayers(weights, range(2))
    return qml.probs(range(2))


def branching_circuit(inputs, scale, weights):
    return own_circuit(inputs, scale if scale[0] > 3 else -scale, weights)


def own(name, **settings):
    return qgnn.QuantumCircuitModel(f"{__file__}:{name}", {"scale": 2, "weights": [2, 2]}, **settings)


def table():
    return DiabetesDataModule(n_train=12, n_test=5, batch_size=5)


def molecules():
    return QM9DataModule(heavy_atoms=5, n_train=12, pool=20, n_test=5, batch_size=5)


class MixedSizes(SplitDataModule):
    def samples(self, split):
        return Samples(Molecules.from_pyg(batch_of(*MIXED)), torch.linspace(-1, 1, len(MIXED)).double())


def mixed_sizes():
    return MixedSizes(batch_size=4)


KINDS = pytest.mark.parametrize(
    ("build", "data"),
    [
        (lambda **settings: qgnn.QuantumRegressor(n_layers=2, **settings), table),
        (lambda **settings: own("own_circuit", **settings), table),
        (lambda **settings: own("branching_circuit", **settings), table),
        (lambda **settings: qgnn.QuantumGNN(readout="mlp", **settings), molecules),
        (lambda **settings: qgnn.QuantumGNN(readout="local", **settings), molecules),
        (lambda **settings: qgnn.QuantumGNN(readout="pooled", n_circuits=2, **settings), mixed_sizes),
    ],
    ids=["regressor", "own", "branching", "mlp", "local", "pooled"],
)


def trainer(epochs, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return pl.Trainer(max_epochs=epochs, accelerator="cpu", enable_checkpointing=False, **quiet, **options)


def adapted(build, data, **settings):
    model = build(**settings)
    model.adapt(data)
    return model, unpack(data.samples("train").as_batch())[0]


def check_members_equal_solo_fits(build, data, **settings):
    members = [(0, 0.0), (1, 0.05), (0, 0.1)]
    models = [
        adapted(build, data(), seed=seed, noise={"beta": beta}, **settings)[0] for seed, beta in members
    ]
    stacked = qgnn.stack(models)
    for model in (stacked, *models):
        trainer(2, gradient_clip_val=0.2).fit(model, data())
    for index, model in enumerate(models):
        member = stacked.member(index)
        assert member.hparams == model.hparams
        torch.testing.assert_close(member.state_dict(), model.state_dict(), atol=1e-8, rtol=0)


@KINDS
def test_a_stacked_member_equals_its_solo_fit(build, data):
    check_members_equal_solo_fits(build, data)


def test_each_member_draws_its_own_shots():
    check_members_equal_solo_fits(qgnn.QuantumGNN, molecules, shots=100)
    check_members_equal_solo_fits(qgnn.QuantumGNN, mixed_sizes, shots=100, readout="pooled")


@KINDS
def test_the_jacobian_is_autograds_in_any_mode(build, data):
    model, inputs = adapted(build, data(), noise={"beta": 0.03})
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    lines = [torch.autograd.grad(one, trainable, retain_graph=True) for one in model(inputs)]
    expected = torch.stack([torch.cat([part.flatten() for part in line]) for line in lines])
    with torch.inference_mode():
        assert_same(qgnn.jacobian(model, inputs.clone()), expected, 1e-12)
        assert_same(qgnn.jacobian(torch.nn.Sequential(model), inputs.clone()), expected, 1e-12)
    assert all(parameter.grad is None for parameter in model.parameters())


@KINDS
def test_the_torch_executor_equals_the_kernel_on_a_stack(build, data, monkeypatch):
    models, inputs = zip(
        *[adapted(build, data(), seed=k, noise={"beta": k / 10}) for k in range(3)], strict=True
    )
    stacked = qgnn.stack(models)
    expected = stacked(inputs[0]), qgnn.jacobian(stacked, inputs[0])
    monkeypatch.setattr(execute, "needs_torch_executor", lambda tensor: True)
    torch.testing.assert_close(
        (stacked(inputs[0]), qgnn.jacobian(stacked, inputs[0])), expected, atol=1e-12, rtol=0
    )


@KINDS
def test_training_lowers_the_loss_and_a_checkpoint_restores_the_model(build, data, tmp_path):
    data = data()
    model, inputs = adapted(build, data, noise={"channel": "bit_flip", "beta": 0.01})
    targets, fitter = data.samples("train").targets, trainer(15)
    before = (model(inputs) - targets).square().mean()
    fitter.fit(model, data)
    assert (model(inputs) - targets).square().mean() < before
    fitter.save_checkpoint(tmp_path / "full.ckpt")
    save_model(model, tmp_path / "alone.ckpt")
    for name in ("full.ckpt", "alone.ckpt"):
        restored = type(model).load_from_checkpoint(tmp_path / name, weights_only=True)
        assert (restored.noise, restored.scaling) == (model.noise, model.scaling)
        assert_same(restored(inputs), model(inputs), 0)


def test_clipping_is_torchs():
    model, inputs = adapted(qgnn.QuantumGNN, molecules())
    model(inputs).square().sum().backward()
    copies = [torch.nn.Parameter(parameter.detach()) for parameter in model.parameters()]
    for twin, parameter in zip(copies, model.parameters(), strict=True):
        twin.grad = parameter.grad.clone()
    assert torch.nn.utils.clip_grad_norm_(copies, 1.0) > 1
    model.configure_gradient_clipping(None, 1.0)
    torch.testing.assert_close([p.grad for p in model.parameters()], [twin.grad for twin in copies])


@pytest.mark.filterwarnings("ignore:You defined a `validation_step`")
def test_it_sizes_itself_from_a_plain_loader_and_stops_on_a_loss_that_is_not_finite():
    inputs, model = torch.rand(6, 5), qgnn.QuantumRegressor(n_layers=1)
    trainer(1).fit(model, DataLoader(TensorDataset(inputs, inputs[:, :1]), 4, shuffle=True))
    assert model.hparams["n_features"] == 5
    with pytest.raises(qgnn.InputError, match="training loss is nan"):
        trainer(1).fit(model, DataLoader(TensorDataset(inputs, torch.full((6,), torch.nan)), 4))


def test_a_newer_checkpoint_format_is_refused(tmp_path):
    checkpoint = save_model(qgnn.QuantumRegressor(), tmp_path / "new.ckpt")
    checkpoint["qgnn"]["format"] += 1
    torch.save(checkpoint, tmp_path / "new.ckpt")
    with pytest.raises(qgnn.InputError, match="upgrade"):
        qgnn.QuantumRegressor.load_from_checkpoint(tmp_path / "new.ckpt")


def two_outputs(inputs, weights):
    qml.RX(inputs[..., 0] * weights[0], 0)
    qml.RY(inputs[..., 1] * weights[1], 1)
    return [qml.expval(qml.Z(wire)) for wire in range(2)]


@pytest.mark.filterwarnings("ignore:.*configure_optimizers` will be overridden")
def test_lightning_clis_optimizer_gets_a_readout_that_the_data_gave_rise_to(monkeypatch):
    monkeypatch.setattr("sys.argv", ["cli.py"])

    def trained(n_features):
        model = {
            "circuit": f"{__file__}:two_outputs",
            "weight_shapes": {"weights": 2},
            "n_features": n_features,
        }
        silent = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
        optimizer = {"class_path": "torch.optim.Adam", "init_args": {"lr": 0.1}}
        config = {
            "model": model,
            "optimizer": optimizer,
            "trainer": {"max_epochs": 3, "accelerator": "cpu", **silent},
        }
        classes = qgnn.QuantumCircuitModel, DiabetesDataModule
        return LightningCLI(
            *classes, None, args={"subcommand": "fit", "fit": config}, seed_everything_default=0
        ).model

    torch.testing.assert_close(trained(None).state_dict(), trained(2).state_dict())
