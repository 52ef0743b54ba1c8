"""A trained model as a function from rows in the user's units to predictions in them."""

from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np

from datamodules.records import Columns, Record, packed
from qgnn.data import History, Molecules, take
from qgnn.data.history import HISTORY
from qgnn.data.precision import cast_batch, network_dtype
from qgnn.data.samples import model_inputs
from qgnn.data.split_reader import undisturbed
from qgnn.errors import InputError
from qgnn.processes import map_on_cores
from qgnn.reading.reader import Row

CHUNK = 512
# On more wires the threaded simulation outweighs the rest, and each process would need its memory.
_MOST_SHARED_QUBITS = 12


class Result(NamedTuple):
    """A row's ``values`` in the predictor's ``outputs``, or the ``reason`` for none.

    The other fields bear the names of their columns.
    """

    values: Sequence[Any] = ()
    reason: str = ""
    outside_range: str = ""
    smiles_used: str = ""


class Predictor:
    """A qgnn model, or any module that has the history of one of our datamodules.

    Attributes:
        input_kind: "table" or "molecules".
        columns: the columns that the model was trained on, if it knows them.
        outputs: the names of the columns that it adds.
        knows_range: whether it can tell a row's ``outside_range``.
    """

    def __init__(self, model: Any) -> None:
        history = getattr(model, HISTORY, None)
        if history is None and not hasattr(model, "input_kind"):
            raise InputError(
                f"this {type(model).__name__} was not trained on one of qgnn's datamodules, "
                "so its columns, scaling and classes are unknown"
            )
        if getattr(model, "stacked", False):
            raise InputError("a stack makes no single prediction; take one model with member(index)")
        history = history or History(None)
        self._model, self.task, self.scaling = model, history.task, history.scaling
        self.columns = Columns.to_predict(history)
        self.input_kind = getattr(model, "input_kind", "table" if self.columns.features else "molecules")
        self.knows_range = self.input_kind == "table" or getattr(model, "knows_range", False)
        self.outputs = list(self.task.prediction_columns(np.zeros((1, self.task.n_outputs))))

    def results(
        self, parse: Callable[[Row], Record], rows: Iterable[Row]
    ) -> Generator[tuple[Row, Result], None, None]:
        """Each row with its result, in order. Only a few chunks of them are in memory at once."""
        rows, predict = iter(rows), partial(self._of_chunk, parse)
        chunks = iter(lambda: list(islice(rows, CHUNK)), [])
        done = map_on_cores(predict, chunks) if self._is_shared else ((own, predict(own)) for own in chunks)
        for chunk, results in done:
            yield from zip(chunk, results, strict=True)

    @property
    def _is_shared(self) -> bool:
        """Whether processes would gain, and predict the same: not with draws, or a user's own state."""
        model = self._model
        return (
            self.input_kind == "molecules"
            and type(model).__module__.startswith("qgnn.models.")
            and model.device.type == "cpu"
            and not (model.circuit.shots or model.circuit.trajectories)
            and model.design.joint_wires <= _MOST_SHARED_QUBITS
        )

    def _of_chunk(self, parse: Callable[[Row], Record], rows: Sequence[Row]) -> list[Result]:
        results, records = {}, {}
        for row in rows:
            try:
                records[row.number] = parse(row)
            except InputError as error:
                results[row.number] = Result(reason=str(error))
        if records:
            results.update(zip(records, self._predicted(list(records.values())), strict=True))
        return [results[row.number] for row in rows]

    def _predicted(self, records: list[Record]) -> list[Result]:
        scaling, values = self.scaling, packed(records, self.scaling)
        inputs = model_inputs(values, scaling)
        has_limits = isinstance(inputs, Molecules) and hasattr(self._model, "problems")
        problems = self._model.problems(inputs) if has_limits else [None] * len(records)
        results = [Result(reason=problem or "the model's output is not finite") for problem in problems]
        usable = np.flatnonzero([problem is None for problem in problems])
        if not len(usable):
            return results
        outputs = self._outputs(take(inputs, usable)).reshape(len(usable), -1)
        self.task.check_outputs(outputs.shape[1])
        outputs = scaling.unscale_targets(outputs) if scaling else outputs
        finite = np.isfinite(outputs).all(axis=1)
        columns = [column.tolist() for column in self.task.prediction_columns(outputs[finite]).values()]
        outside = self._outside_range(values)
        for row, *own in zip(usable[finite], *columns, strict=True):
            smiles = values.smiles[row] if isinstance(values, Molecules) else ""
            results[row] = Result(own, "", outside[row], smiles)
        return results

    def _outside_range(self, values: np.ndarray | Molecules) -> list[str]:
        if isinstance(values, Molecules):
            return self._model.outside_range(values) if self.knows_range else [""] * len(values)
        if not (self.scaling and self.scaling.features):
            return [""] * len(values)
        return [
            ", ".join(compress(self.columns.features, row)) for row in self.scaling.outside_columns(values)
        ]

    def _outputs(self, inputs: Any) -> np.ndarray:
        model = self._model
        if not hasattr(type(model), HISTORY):
            inputs = inputs.collate() if isinstance(inputs, Molecules) else inputs
            inputs = cast_batch(inputs, network_dtype(model))
        if not isinstance(inputs, Molecules):
            inputs = inputs.to(getattr(model, "device", "cpu"))
        with undisturbed(model):
            return model(inputs).double().numpy(force=True)
