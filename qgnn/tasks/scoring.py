"""How a task's results are named and compared, as plain data that a run's summary carries."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Metric:
    """A score of a whole split, which summaries name as in ``test_mse``.

    Attributes:
        unit_power: the power of the target's unit that it is in: 2 for an MSE, 0 for an accuracy.
        is_mean: whether it is a mean over samples, and so can be taken batch by batch.
        own_units: whether it is in the file's units, and not in those that the model sees.
    """

    name: str
    label: str
    higher_is_better: bool = False
    unit_power: int = 0
    is_mean: bool = False
    own_units: bool = False

    @property
    def is_scaled(self) -> bool:
        """Whether it is in scaled units, where the data scales its targets."""
        return bool(self.unit_power) and not self.own_units

    def unit(self, target_unit: str | None) -> str:
        """Such as "eV²". Empty if the metric or the target has none."""
        power = {1: "", 2: "²"}.get(self.unit_power, f"^{self.unit_power}")
        return target_unit + power if target_unit and self.unit_power else ""


@dataclass(frozen=True)
class Scoring:
    """A task's name and metrics. Studies optimise the ``primary`` one, and ``gen_gap`` is in ``gap``."""

    task: str
    metrics: tuple[Metric, ...]
    primary: Metric
    gap: Metric

    @property
    def mixed(self) -> list[Metric]:
        """The means over several targets in their own units. Those may differ, so people are shown each."""
        return [
            metric
            for metric in self.metrics
            if metric.own_units and any(one.label.startswith(f"{metric.label} of ") for one in self.metrics)
        ]

    @property
    def shown(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric not in self.mixed]

    def as_dict(self) -> dict[str, Any]:
        """A summary's ``scoring``, as JSON gives it back."""
        return asdict(self) | {"metrics": [asdict(metric) for metric in self.metrics]}


def logged_name(key: str) -> str:
    """A summary's key in logs, where ``train_loss`` is already the mean over an epoch's batches."""
    return key.replace("train", "train_set") if key in ("train_loss", "train_loss_stderr") else key
