"""The β* that the theory predicts, from measurements on the training set alone."""

import math
from dataclasses import dataclass

import numpy as np

from qgnn import theory
from qgnn.studies.settings import is_squared_error
from qgnn.studies.validation.cross_validation import Scan

_PROBES = (0.0, 3e-3, 0.02, 0.1)


@dataclass(frozen=True)
class Forecast:
    """``beta`` is None if no β up to ½ lowers the purity to ``purity``, the theory's s*."""

    beta: float | None
    purity: float
    snr: float
    d0: float
    g_eff: int


def forecast(scan: Scan, target_variance: float, n_train: int) -> Forecast | None:
    """From d_eff at a few rates and the two errors at β = 0. None without d_eff, or for another metric.

    At s = 1 the theory's errors are F⊥ + σ²(1 ∓ d₀/n). So their difference gives σ², and what their mean
    leaves of the targets' variance is F∥. The held-out errors at other rates play no part.
    ``n_train`` counts the samples that each of the scan's runs trained on.
    """
    probes = sorted({int(np.abs(np.subtract(scan.values, probe)).argmin()) for probe in _PROBES})
    betas, d_eff = np.array(scan.values)[probes], scan.d_eff[probes]
    measured = np.isfinite(d_eff).all() and (d_eff[0] > 0).all() and ((betas > 0) & (betas < 1)).any()
    if not is_squared_error(scan.metric) or not measured:
        return None
    d0 = float(d_eff[0].mean())
    g_eff = int(theory.fit_g_eff(betas, (d_eff / d_eff[0]).mean(axis=1)))
    train, held_out = scan.train[0].mean(), scan.scores[0]
    data_variance = (held_out - train) * n_train / (2 * d0)
    learnable = max(0.0, target_variance - (train + held_out) / 2)
    snr = float(learnable / data_variance) if data_variance > 0 else math.inf
    purity = float(theory.optimal_purity(snr, d0, n_train))
    beta = float(theory.beta_at_purity(purity, g_eff))
    return Forecast(None if math.isnan(beta) else beta, purity, snr, d0, g_eff)
