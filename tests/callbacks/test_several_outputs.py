"""The measurements of classifiers and of several targets, on linear modules whose answers are known."""

import json

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, log_loss
from torch.utils.data import DataLoader, TensorDataset

from callbacks import EffectiveDimension, GeneralizationGap, OutputGradientNorm
from qgnn.errors import InputError
from qgnn.runs.training.summary import summarise
from tests.classical import Classifier, Points, quiet_trainer


def labelled(classes, task=None):
    """In float32, with integer labels. The validation rows are all of one class."""
    data = Points()
    for split in ("train", "val", "test"):
        inputs = getattr(data, split).tensors[0].float()
        labels = torch.arange(len(inputs)) % classes * (split != "val")
        setattr(data, split, TensorDataset(inputs, labels))
    data.task = task
    return data


def fitted(model, data, *callbacks):
    trainer = quiet_trainer(*callbacks, max_epochs=2, limit_val_batches=0)
    trainer.fit(model, data)
    return trainer


@pytest.mark.parametrize(
    ("classes", "outputs", "task"), [(3, 3, None), (2, 2, None), (2, 1, "classification")]
)
def test_a_plain_classifiers_gap_is_in_cross_entropy(classes, outputs, task):
    data, model = labelled(classes, task), Classifier(2, outputs)
    [summary] = summarise(fitted(model, data, GeneralizationGap()))
    losses = []
    for split in ("train", "test"):
        inputs, labels = getattr(data, split).tensors
        chances = torch.nn.functional.pad(model(inputs).detach().double(), (classes - outputs, 0)).softmax(1)
        assert summary[f"{split}_accuracy"] == accuracy_score(labels, chances.argmax(1))
        losses.append(log_loss(labels, chances))
    assert summary["gen_gap"] == pytest.approx(losses[1] - losses[0], abs=1e-6)
    assert summary["scoring"]["task"] == "classification"
    assert "test_auc" in summary and "val_auc" not in json.dumps(summary, allow_nan=False)


@pytest.mark.parametrize(
    ("classes", "outputs", "task", "mixing"),
    [
        (3, 3, None, np.eye(3) - 1 / 3),
        (2, 2, None, np.array([[-1, 1]])),
        (2, 1, "classification", np.eye(1)),
        (0, 2, None, np.eye(2)),
    ],
)
def test_the_jacobian_has_a_row_for_each_sample_and_effective_output(classes, outputs, task, mixing):
    data, d_eff, gamma = labelled(classes or 1, task), EffectiveDimension(), OutputGradientNorm()
    inputs = data.train.tensors[0]
    if not classes:  # two targets, which cross_entropy takes as weights
        data.train = data.val = data.test = TensorDataset(inputs, inputs.square())
    fitted(Classifier(2, outputs), data, d_eff, gamma)
    jacobian = np.hstack([np.kron(mixing, part) for part in (inputs.double(), np.ones((len(inputs), 1)))])
    gram = jacobian.T @ jacobian / len(inputs)
    expected = np.trace(np.linalg.solve(gram + 1e-4 * np.eye(len(gram)), gram))
    assert d_eff.latest["d_eff"] == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(gamma.latest["gamma"][0], np.sqrt(gram.diagonal()), rtol=1e-5)


def test_plain_loaders_need_no_datamodule_and_a_modules_own_logs_are_kept():
    class Logging(Classifier):
        def validation_step(self, batch, batch_idx):
            self.log("val_loss", -1.0)

    data, gap = labelled(3), GeneralizationGap(1)
    trainer = quiet_trainer(gap, max_epochs=2)
    trainer.fit(Logging(), DataLoader(data.train, 8), DataLoader(data.test, 8))
    assert trainer.callback_metrics["val_loss"] == -1 < gap.latest["val_loss"]
    assert trainer.callback_metrics["val_accuracy"].item() == gap.latest["val_accuracy"]
    assert trainer.callback_metrics["train_set_loss"].item() == gap.latest["train_loss"]


def test_probabilities_in_place_of_logits_are_pointed_out():
    model = Classifier()
    model.linear = torch.nn.Sequential(model.linear, torch.nn.Softmax(1))
    with pytest.warns(UserWarning, match="seems to give probabilities"):
        fitted(model, labelled(3), GeneralizationGap())


def test_labels_that_are_no_positions_are_refused():
    data = labelled(2, "classification")
    data.train.tensors[1].mul_(2).sub_(1)
    with pytest.raises(InputError, match=r"must be 0, 1, 2.*got '-1', '1'"):
        fitted(Classifier(2, 2), data, GeneralizationGap(epochs=[0]))
