"""One pass over the Jacobian of the training predictions, in bounded memory."""

import numpy as np
import torch

from qgnn.data import SplitReader
from qgnn.errors import InputError
from qgnn.models import Members

_STACK_BYTES = 2**27
_CHUNK_BYTES = 2**25
_MOST_CHUNK_SAMPLES = 512
MAX_BYTES = 2**31


def check_spectrum_size(model: Members, splits: SplitReader) -> None:
    samples, parameters = splits.size("train"), model.parameter_count
    needed = 8 * min(_height(splits), parameters) * parameters
    if needed > MAX_BYTES:
        raise InputError(
            f"d_eff of {parameters:,} parameters on {samples:,} samples needs {needed / 2**30:.1f} GiB, "
            f"above the limit of {MAX_BYTES // 2**30} GiB; set d_eff.enabled to false"
        )


def jacobian_moments(model: Members, splits: SplitReader, spectra: bool) -> dict[str, np.ndarray]:
    """``gamma``, (members, q), and with ``spectra`` the eigenvalues of JᵀJ / n, largest first.

    ``eigenvalues`` is (members, min(rows of J, q)); ``circuit_eigenvalues`` is of the circuit's columns.
    """
    members = model.count
    if members == 1 or 8 * members * _height(splits) * model.parameter_count <= _STACK_BYTES:
        return _moments(model, splits, None, spectra)
    parts = [_moments(model.solo(member), splits, member, spectra) for member in range(members)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _height(splits: SplitReader) -> int:
    """J has a row for each training sample and output."""
    return splits.size("train") * splits.task.n_effective_outputs


def _moments(model: Members, splits: SplitReader, member: int | None, spectra: bool) -> dict[str, np.ndarray]:
    members, samples, parameters = model.count, splits.size("train"), model.parameter_count
    outputs = splits.task.n_effective_outputs
    chunk_samples = min(_MOST_CHUNK_SAMPLES, 1 + _CHUNK_BYTES // (8 * members * outputs * parameters))
    # JᵀJ and JJᵀ share their non-zero eigenvalues. A tall J adds into JᵀJ batch by batch; a wide one is kept.
    tall = _height(splits) > parameters
    squares = torch.zeros(members, parameters, dtype=torch.float64, device=model.module.device)
    held = squares.new_zeros(members, min(_height(splits), parameters) if spectra else 0, parameters)
    start = 0
    for inputs, _, rows in splits.batches("train", member, chunk_samples):
        chunk = model.jacobians(inputs, rows, splits.task).detach().double().flatten(1, 2)
        squares += torch.linalg.vector_norm(chunk, dim=1).square()
        if spectra and tall:
            held.baddbmm_(chunk.mT, chunk)
        elif spectra:
            held[:, start : start + chunk.shape[1]] = chunk
        start += chunk.shape[1]
    if not squares.isfinite().all():
        raise InputError("the gradient of the predictions is not finite; lower optimizer.lr")

    moments = {"gamma": (squares / samples).sqrt().numpy(force=True)}
    if spectra:
        moments["eigenvalues"] = _eigenvalues(held if tall else _smaller_gram(held), samples)
        columns = torch.from_numpy(model.circuit_columns)
        if len(columns) == parameters:
            moments["circuit_eigenvalues"] = moments["eigenvalues"]
        elif len(columns):
            part = held[:, :, columns]
            gram = part[:, columns] if tall else _smaller_gram(part)
            moments["circuit_eigenvalues"] = _eigenvalues(gram, samples)
    return moments


def _smaller_gram(jacobians: torch.Tensor) -> torch.Tensor:
    height, parameters = jacobians.shape[1:]
    return jacobians.mT @ jacobians if height > parameters else jacobians @ jacobians.mT


def _eigenvalues(gram: torch.Tensor, samples: int) -> np.ndarray:
    return (torch.linalg.eigvalsh(gram).flip(-1).clamp(min=0) / samples).numpy(force=True)
