"""One pass over the Jacobian of the training predictions, in bounded memory."""

from typing import Any

import numpy as np
import torch

from callbacks.repeats import REPEATS, jackknife_means
from qgnn.data import SplitReader, by_member
from qgnn.errors import InputError
from qgnn.models import Members
from qgnn.models.sampling import sampling_layers

_STACK_BYTES = 2**27
_CHUNK_BYTES = 2**25
_MOST_CHUNK_SAMPLES = 512
MAX_BYTES = 2**31
_ESTIMATES = 1 + REPEATS // 2


def check_spectrum_size(model: Members, splits: SplitReader) -> None:
    samples, parameters = splits.size("train"), model.parameter_count
    needed = 8 * _copies(model) * min(_height(splits), parameters) * parameters
    if needed > MAX_BYTES:
        raise InputError(
            f"d_eff of {parameters:,} parameters on {samples:,} samples needs {needed / 2**30:.1f} GiB, "
            f"above the limit of {MAX_BYTES // 2**30} GiB; set d_eff.enabled to false"
        )


def jacobian_moments(model: Members, splits: SplitReader, spectra: bool) -> dict[str, np.ndarray]:
    """``gamma``, (members, q), and with ``spectra`` the eigenvalues of JᵀJ / n, largest first.

    ``eigenvalues`` is (members, min(rows of J, q)); ``circuit_eigenvalues`` is of the circuit's columns.
    Under trajectories each has an axis of the jackknife's estimates after the first, and is noisy: γ may be
    negative, and the eigenvalues complex.
    """
    members = model.count
    if members == 1 or 8 * _copies(model) * members * _height(splits) * model.parameter_count <= _STACK_BYTES:
        return _moments(model, splits, None, spectra)
    parts = [_moments(model.solo(member), splits, member, spectra) for member in range(members)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _height(splits: SplitReader) -> int:
    """J has a row for each training sample and output. That of a missing label is zero."""
    return splits.size("train") * splits.task.n_effective_outputs


def _copies(model: Members) -> int:
    """How many Jacobians a measurement holds in the place of one."""
    return 2 * _ESTIMATES if sampling_layers(model.module) else 1


def _moments(model: Members, splits: SplitReader, member: int | None, spectra: bool) -> dict[str, np.ndarray]:
    samples, parameters, copies = splits.size("train"), model.parameter_count, _copies(model)
    is_sampled, sample_bytes = (
        copies > 1,
        8 * copies * model.count * splits.task.n_effective_outputs * parameters,
    )
    chunk_samples = min(_MOST_CHUNK_SAMPLES, 1 + _CHUNK_BYTES // sample_bytes)
    # JᵀJ and JJᵀ share their non-zero eigenvalues. A tall J adds into JᵀJ batch by batch; a wide one is kept.
    tall, lines = _height(splits) > parameters, model.count * (_ESTIMATES if is_sampled else 1)
    squares = torch.zeros(lines, parameters, dtype=torch.float64, device=model.module.device)
    height = min(_height(splits), parameters) if spectra else 0
    held = squares.new_zeros(2 if is_sampled and not tall else 1, lines, height, parameters)
    start = 0
    for inputs, targets, rows in splits.batches("train", member, chunk_samples):
        factors = _factors(model, inputs, rows, splits, is_sampled)
        if targets.ndim == 2 and targets.isnan().any():
            known = by_member(~targets.isnan(), rows, model.count).flatten(1)
            factors = factors * known.repeat_interleave(lines // model.count, 0)[..., None]
        squares += factors.prod(0).sum(1) if is_sampled else torch.linalg.vector_norm(factors[0], dim=1) ** 2
        if spectra and tall:
            held[0].baddbmm_(factors[0].mT, factors[-1])
        elif spectra:
            held[:, :, start : start + factors.shape[2]] = factors
        start += factors.shape[2]
    if not squares.isfinite().all():
        raise InputError("the gradient of the predictions is not finite; lower optimizer.lr")

    def spectrum(gram: torch.Tensor) -> torch.Tensor:
        if not is_sampled:
            return torch.linalg.eigvalsh(gram).flip(-1).clamp(min=0) / samples
        # Made symmetric, the product would hold the square of its factors' noise, and d_eff come out low.
        values = torch.linalg.eigvals(gram) / samples
        return values.gather(-1, values.real.argsort(descending=True))

    moments = {"gamma": (squares / samples).abs().sqrt().copysign(squares)}
    if spectra:
        moments["eigenvalues"] = spectrum(held[0] if tall else _smaller_gram(held))
        columns = torch.from_numpy(model.circuit_columns)
        if len(columns) == parameters:
            moments["circuit_eigenvalues"] = moments["eigenvalues"]
        elif len(columns):
            part = held[..., columns]
            moments["circuit_eigenvalues"] = spectrum(part[0][:, columns] if tall else _smaller_gram(part))
    shape = (model.count, _ESTIMATES) if is_sampled else (model.count,)
    return {name: values.unflatten(0, shape).numpy(force=True) for name, values in moments.items()}


def _factors(model: Members, inputs: Any, rows: Any, splits: SplitReader, is_sampled: bool) -> torch.Tensor:
    """(factors, lines, rows, parameters): J, or two independent estimates, to multiply for its square."""
    repeats = [
        model.jacobians(inputs, rows, splits.task).detach().double().flatten(1, 2)
        for _ in range(REPEATS if is_sampled else 1)
    ]
    if not is_sampled:
        return repeats[0][None]
    return torch.stack([jackknife_means(half).flatten(0, 1) for half in torch.stack(repeats, 1).chunk(2, 1)])


def _smaller_gram(factors: torch.Tensor) -> torch.Tensor:
    height, parameters = factors.shape[2:]
    return factors[0].mT @ factors[-1] if height > parameters else factors[0] @ factors[-1].mT
