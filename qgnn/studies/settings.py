"""What studies vary and compare: a dotted setting as an axis or a label, and a metric's direction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qgnn.studies.noise_labels import CALIBRATION, NOISE_BLOCKS
from qgnn.tasks import Metric

NOISE = "model.noise."
BETA, CHANNEL, SEED, SIGMA = "model.noise.beta", "model.noise.channel", "model.seed", "programming.sigma"
SCALE = "model.noise.scale"
_SYMBOLS = {BETA: "β", SIGMA: "σ"}
_LABELS = {
    BETA: "Noise rate β",
    SIGMA: "Programming strength σ",
    SCALE: "Noise scale",
    "model.noise.readout_error": "Readout error",
}


@dataclass(frozen=True)
class Axis:
    """The setting along x. One whose values are not numbers has ``names``, and x counts through them.

    Example:
        >>> Axis("model.noise.rules.0.beta").symbol
        'rules.0.beta'
    """

    key: str
    names: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return _LABELS.get(self.key, self.key)

    @property
    def symbol(self) -> str:
        return _SYMBOLS.get(self.key, self.key.removeprefix(NOISE))

    @property
    def is_noise(self) -> bool:
        """Whether it is a strength of noise, so that its 0 is what other values are set against."""
        return not self.names and self.key.startswith((NOISE, SIGMA))

    def text(self, x: float) -> str:
        return self.names[int(x)] if self.names else f"{x:g}"


def describe(settings: Mapping[str, Any]) -> str:
    """A label from dotted keys and their values.

    Example:
        >>> describe({"model.noise.channel": "bit_flip", "data.n_train": 80})
        'bit flip, n_train = 80'
    """
    endings = [key.rpartition(".")[2] for key in settings]
    parts = []
    for (key, value), ending in zip(settings.items(), endings, strict=True):
        name = Axis(key).symbol if Axis(key).is_noise or endings.count(ending) > 1 else ending
        is_name = key in (CHANNEL, CALIBRATION, *NOISE_BLOCKS) and isinstance(value, str) and value != "none"
        parts.append(value_text(key, value) if is_name else f"{name} = {value_text(key, value)}")
    return ", ".join(parts)


def value_text(key: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value).replace("_", " ") if key == CHANNEL else str(value)


def short_key(key: str) -> str:
    return key.replace(".init_args", "")


def flatten(node: Any, key: str = "") -> dict[str, Any]:
    """Dotted keys as users write them: without ``init_args``, and with the rules of a list by number."""
    if key.endswith("noise.calibration") and isinstance(node, Mapping):
        node = node.get("name", "device")  # its figures are not settings
    if isinstance(node, list) and node and isinstance(node[0], Mapping):
        node = dict(enumerate(node))
    if not isinstance(node, Mapping) or (key and not node):
        return {short_key(key).removeprefix("."): node}
    return {
        name: leaf for part, child in node.items() for name, leaf in flatten(child, f"{key}.{part}").items()
    }


def as_loss(metric: Metric, scores: Any) -> Any:
    """The scores, negated if higher is better, so that the lowest is the best."""
    return -scores if metric.higher_is_better else scores


def best_of(metric: Metric, scores: Any) -> int:
    """The position of the best score. Of those that differ only by rounding, as accuracies do, the first."""
    losses = as_loss(metric, np.asarray(scores))
    return int(np.argmax(np.isclose(losses, np.nanmin(losses), rtol=1e-12, atol=0)))


def spoken(metric: Metric) -> str:
    """Its label within a sentence: "accuracy", but "AUC"."""
    return metric.label[0].lower() + metric.label[1:] if metric.label[1:2].islower() else metric.label


def is_squared_error(metric: Metric) -> bool:
    """Whether it is the metric for which the theory is derived."""
    return metric.name == "mse"


def is_below(key: str, *blocks: str) -> bool:
    """Whether a dotted key is one of these, or names a part of one."""
    return any(f"{short_key(key)}.".startswith(f"{block}.") for block in blocks)


def is_seed(key: str) -> bool:
    return "seed" in key.rpartition(".")[2].split("_")
