"""From entries of the final Pauli vector to a circuit's measured outputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP, VarianceMP
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.pauli import PauliSentence, PauliWord

from qgnn.compiler.lowering import UnsupportedError, pauli_terms
from qgnn.compiler.shots import ShotSampler
from qgnn.engines.circuit import digit_strings
from qgnn.errors import InputError
from qgnn.noise.maps import LETTERS

_WIDEST_OBSERVABLE_MATRIX, _WIDEST_PROJECTOR, _WIDEST_PROBABILITIES = 8, 16, 20
# Takes (⟨I⟩, ⟨P⟩) to the probabilities of 0 and 1 in P's basis.
_OUTCOMES = np.array([[0.5, 0.5], [0.5, -0.5]])


class PauliVector(MeasurementProcess):
    """The mean of every Pauli word on some wires. It stands alone among a tape's measurements."""


class _Probabilities(NamedTuple):
    """The outcome matrices of the first and the last half of the wires, as two Kronecker products."""

    words: torch.Tensor
    first: torch.Tensor
    last: torch.Tensor


class Outputs:
    """Which Pauli words some measurements need, and how their values give the outputs.

    Attributes:
        wires: the measured wires' labels.
        words: (words, wires) int8.
        sizes: each measurement's number of outputs.
    """

    def __init__(self, measurements: Sequence[MeasurementProcess]) -> None:
        self.wires = list(dict.fromkeys(wire for measured in measurements for wire in measured.wires))
        if isinstance(measurements[0], PauliVector):
            self.words = digit_strings(4, len(self.wires))
            return
        self._word_numbers: dict[bytes, int] = {}
        self._terms: dict[PauliWord, int] = {}
        self._sentences: list[PauliSentence] = []
        # A mean's column among the sentences, a variance's two, or the probabilities.
        self._parts = [self._part(measurement) for measurement in measurements]
        self.sizes = [len(part.words) if isinstance(part, _Probabilities) else 1 for part in self._parts]

        words = [bytes(LETTERS.index(term[wire]) for wire in self.wires) for term in self._terms]
        seen = [(self._number(word), term, 1.0) for term, word in enumerate(words)]
        weighted = [
            (self._terms[term], column, complex(coefficient).real)
            for column, sentence in enumerate(self._sentences)
            for term, coefficient in sentence.items()
        ]
        self.words = np.frombuffer(b"".join(self._word_numbers), np.int8).reshape(-1, len(self.wires)).copy()
        if not len(self.words):
            raise UnsupportedError("an observable without terms")
        self._to_terms = _SparseMap(seen, len(self.words), len(self._terms))
        self._to_means = _SparseMap(weighted, len(self._terms), len(self._sentences))
        self._only_means = all(isinstance(part, int) for part in self._parts)

    def __call__(self, values: torch.Tensor, sampler: ShotSampler | None = None) -> torch.Tensor:
        """(members, ..., words) → (members, ..., outputs). With shots, each Pauli term gets its own."""
        terms = self._to_terms(values)
        means = self._to_means(sampler.means(terms) if sampler and self._terms else terms)
        if self._only_means:
            return means
        outputs = []
        for part in self._parts:
            if isinstance(part, _Probabilities):
                grid = values[..., part.words.to(values.device)].unflatten(-1, (len(part.first), -1))
                exact = _not_negative((part.first.to(values) @ grid @ part.last.to(values).T).flatten(-2))
                outputs.append(sampler.frequencies(exact) if sampler else exact)
            elif isinstance(part, int):
                outputs.append(means[..., part, None])
            elif values.is_complex():
                raise InputError(
                    "the noise-order surrogate needs outputs that are linear in the state, not var"
                )
            else:
                outputs.append(_not_negative(means[..., part[1], None] - means[..., part[0], None] ** 2))
        return torch.cat(outputs, -1)

    def _part(self, measurement: MeasurementProcess) -> Any:
        if isinstance(measurement, ProbabilityMP):
            return self._probabilities(measurement.obs, list(measurement.wires))
        if not isinstance(measurement, ExpectationMP | VarianceMP) or measurement.obs is None:
            raise UnsupportedError(
                f"the measurement {type(measurement).__name__}, only expval, var and probs"
            )
        sentence = _sentence(measurement.obs)
        if isinstance(measurement, ExpectationMP):
            return self._column(sentence)
        square = sentence if isinstance(measurement.obs, qml.Projector) else sentence @ sentence
        return self._column(sentence), self._column(square)

    def _column(self, sentence: PauliSentence) -> int:
        for term in sentence:
            self._terms.setdefault(term, len(self._terms))
        self._sentences.append(sentence)
        return len(self._sentences) - 1

    def _probabilities(self, observable: Any, wires: list[Any]) -> _Probabilities:
        if len(wires) > _WIDEST_PROBABILITIES:
            raise UnsupportedError(f"probs on more than {_WIDEST_PROBABILITIES} wires")
        basis: Any = dict.fromkeys(wires, "Z")
        if observable is not None:
            factors = observable.operands if isinstance(observable, qml.ops.Prod) else [observable]
            if len(factors) != len(wires) or not all(isinstance(f, qml.X | qml.Y | qml.Z) for f in factors):
                raise UnsupportedError(
                    f"probs in the basis of {observable.name}, only of X, Y and Z on each wire"
                )
            (basis,) = observable.pauli_rep
        halves = len(wires) // 2, len(wires) - len(wires) // 2
        first, last = (reduce(np.kron, [np.eye(1), *[_OUTCOMES] * count]) for count in halves)
        words = self._words_within({wire: basis[wire] for wire in wires})
        return _Probabilities(torch.tensor(words), torch.tensor(first), torch.tensor(last))

    def _words_within(self, letters: Any) -> list[int]:
        """Numbers of the words that have I or the given letter on each wire, the first wire slowest."""
        words = np.zeros((2 ** len(letters), len(self.wires)), np.int8)
        digits = [LETTERS.index(letter) for letter in letters.values()]
        words[:, [self.wires.index(wire) for wire in letters]] = digit_strings(2, len(letters)) * digits
        return [self._number(word.tobytes()) for word in words]

    def _number(self, word: bytes) -> int:
        return self._word_numbers.setdefault(word, len(self._word_numbers))


class _SparseMap:
    """Applies a matrix, given as (row, column, value) entries, to the last axis."""

    def __init__(self, entries: list[tuple[int, int, float]], rows: int, columns: int) -> None:
        self._is_identity = rows == columns and entries == [(index, index, 1) for index in range(rows)]
        table = np.array(entries, np.float64).reshape(-1, 3)
        self._rows, self._columns = torch.tensor(table[:, :2].T, dtype=torch.int64)
        self._values, self._width = torch.tensor(table[:, 2]), columns

    def __call__(self, vectors: torch.Tensor) -> torch.Tensor:
        if self._is_identity:
            return vectors
        device = vectors.device
        products = vectors[..., self._rows.to(device)] * self._values.to(device)
        return vectors.new_zeros(*vectors.shape[:-1], self._width).index_add(
            -1, self._columns.to(device), products
        )


def _sentence(observable: Any) -> PauliSentence:
    if any(qml.math.requires_grad(item) for item in observable.data if isinstance(item, torch.Tensor)):
        raise UnsupportedError(
            f"an observable with trainable or input-dependent coefficients ({observable.name})"
        )
    if observable.pauli_rep is not None:
        return PauliSentence({term: complex(value) for term, value in observable.pauli_rep.items()})
    if isinstance(observable, qml.ops.Sum | qml.ops.Prod):
        combine = PauliSentence.__add__ if isinstance(observable, qml.ops.Sum) else PauliSentence.__matmul__
        return reduce(combine, map(_sentence, observable.operands))
    if isinstance(observable, BasisStateProjector) and len(observable.wires) <= _WIDEST_PROJECTOR:
        bits = zip(observable.wires, np.asarray(observable.data[0]).tolist(), strict=True)
        halves = [
            PauliSentence({PauliWord({}): 0.5, PauliWord({wire: "Z"}): 0.5 - bit}) for wire, bit in bits
        ]
        return reduce(PauliSentence.__matmul__, halves)
    if len(observable.wires) > _WIDEST_OBSERVABLE_MATRIX:
        raise UnsupportedError(f"{observable.name} on more than {_WIDEST_OBSERVABLE_MATRIX} wires")
    matrix = observable.matrix() if observable.has_matrix else observable.sparse_matrix().toarray()
    return PauliSentence(
        {
            PauliWord(
                {wire: LETTERS[digit] for wire, digit in zip(observable.wires, word, strict=True)}
            ): value
            for word, value in pauli_terms(matrix)
        }
    )


def _not_negative(values: torch.Tensor) -> torch.Tensor:
    """Rounding can leave −1e-17, and a variance of separately read terms less. The gradient stays."""
    return values if values.is_complex() else values - values.detach().clamp(max=0)
