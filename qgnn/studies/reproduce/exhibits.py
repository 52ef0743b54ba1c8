"""The paper's figures and its table, from the report's panels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from qgnn.studies.report import findings, panels, tables
from qgnn.studies.report.curves import SIGMA, Curve, group
from qgnn.studies.report.page import Block, Picture
from qgnn.studies.report.style import Panel

Curves = Sequence[Curve]


@dataclass(frozen=True)
class Exhibit:
    """A table has no `panels`."""

    title: str
    caption: str = ""
    panels: Callable[[Curves], list[Panel]] | None = None
    columns: int = 3


def _plain(*names: str) -> Callable[[Curves], list[Panel]]:
    return lambda curves: [panels.measurement(curves, name) for name in names]


_errors = _plain("train_mse", "test_mse")


def _dimension(name: str, curves: Curves) -> list[Panel]:
    return [panels.measurement(curves, name), panels.collapse(curves, name)]


def _molecules(curves: Curves) -> list[Panel]:
    return [*_errors(curves), panels.gap_against_dimension(curves), panels.collapse(curves)]


EXHIBITS = {
    "fig1": Exhibit(
        "The finite-noise optimum",
        "Diabetes, with its target scaled to [−1, 1]: errors, and the normalised gap beside s₂(β, g).",
        lambda curves: [*_errors(curves), panels.normalised(curves, "gen_gap", beside_purity=True)],
    ),
    "fig2": Exhibit(
        "Effective dimension",
        "Diabetes: d_eff against the rate, and normalised against the purity at each channel's g_eff.",
        partial(_dimension, "d_eff"),
    ),
    "fig3": Exhibit(
        "Output gradients",
        "Diabetes: γᵢ for the nine layers of eight parameters, and the regimes of its normalised mean.",
        lambda curves: [*panels.gamma_profiles(curves), panels.regimes(curves)],
    ),
    "fig4": Exhibit(
        "Noise programming",
        "Diabetes: the mean test MSE over the rate and the programming strength.",
        lambda curves: panels.programming_maps(group(curves, [SIGMA])),
        columns=2,
    ),
    "fig5": Exhibit(
        "Molecules",
        "The graph network: errors, the gap against d_eff, and d_eff against the purity.",
        _molecules,
        columns=2,
    ),
    "fig6": Exhibit(
        "Training size",
        "QM9-HA8 under bit flip, at four training sizes.",
        _plain("train_mse", "test_mse", "gen_gap"),
    ),
    "fig7": Exhibit(
        "The surrogate's dimension",
        "Diabetes: the dimension of the noise-order surrogate, on the runs of fig2.",
        partial(_dimension, "d_eff_surrogate"),
    ),
    "fig8": Exhibit(
        "Training length",
        "QM9-HA8 under bit flip: the same runs, read at three epochs.",
        lambda curves: [*panels.by_epoch(curves, "train_mse"), *panels.by_epoch(curves, "test_mse")],
        columns=2,
    ),
    "fig9": Exhibit(
        "Readouts",
        "QM9-HA8 under bit flip, 80 molecules: the linear readout against the MLP.",
        _plain("train_mse", "test_mse", "gen_gap", "d_eff", "d_eff_circuit"),
    ),
    "fig10": Exhibit(
        "Channels on molecules",
        "QM9-HA8, 160 molecules, under each channel.",
        lambda curves: [
            *_errors(curves),
            panels.normalised(curves, "gen_gap"),
            panels.normalised(curves, "d_eff"),
        ],
        columns=2,
    ),
    "fig11": Exhibit(
        "Measurement basis",
        "QM9-HA8 under phase damping, 160 molecules, measured in the Z and the X basis.",
        lambda curves: [
            *_errors(curves),
            panels.normalised(curves, "d_eff"),
            panels.gap_against_dimension(curves),
        ],
        columns=2,
    ),
    "table1": Exhibit("Effective gate counts"),
}


def show(name: str, curves: Curves, remark: str = "") -> list[Block]:
    """The exhibit from whatever runs finished, with `remark` printed in its figure."""
    exhibit = EXHIBITS[name]
    if exhibit.panels is None:
        fitted = [curve for curve in curves if findings.collapse(curve)]
        return [tables.gate_counts(fitted)] if fitted else []
    return [Picture(name, exhibit.caption, exhibit.panels(curves), exhibit.columns, remark)] if curves else []
