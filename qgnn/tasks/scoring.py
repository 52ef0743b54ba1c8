"""How a task's results are named and compared, as plain data that a run's summary carries."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Metric:
    """A score of a whole split, which summaries name as in ``test_mse``.

    Attributes:
        unit_power: the power of the target's unit that it is in: 2 for an MSE, 0 for an accuracy.
        is_mean: whether it is a mean over samples, and so can be taken batch by batch.
    """

    name: str
    label: str
    higher_is_better: bool = False
    unit_power: int = 0
    is_mean: bool = False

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

    def as_dict(self) -> dict[str, Any]:
        """A summary's ``scoring``, as JSON gives it back."""
        return asdict(self) | {"metrics": [asdict(metric) for metric in self.metrics]}
