"""The paper's figures and its table, from the report's panels."""

from collections.abc import Callable
from dataclasses import dataclass

from qgnn.studies.report import panels, tables
from qgnn.studies.report.curves import Curves, group
from qgnn.studies.report.page import Block, Picture
from qgnn.studies.report.style import Panel
from qgnn.studies.settings import SIGMA


@dataclass(frozen=True)
class Exhibit:
    """A table has no `panels`."""

    title: str
    caption: str = ""
    panels: Callable[[Curves], list[Panel]] | None = None


def _of(*parts: str | Callable[[Curves], Panel]) -> Callable[[Curves], list[Panel]]:
    """A name stands for that measurement along the axis."""
    return lambda curves: [
        panels.measurement(curves, one) if isinstance(one, str) else one(curves) for one in parts
    ]


def _normalised(name: str, **options: bool) -> Callable[[Curves], Panel]:
    return lambda curves: panels.normalised(curves, name, **options)


EXHIBITS = {
    "fig1": Exhibit(
        "The finite-noise optimum",
        "Diabetes, with its target scaled to [−1, 1]: errors, and the normalised gap beside s₂(β, g).",
        _of("train", "test", _normalised("gen_gap", beside_purity=True)),
    ),
    "fig2": Exhibit(
        "Effective dimension",
        "Diabetes: d_eff against the rate, and normalised against the purity at each channel's g_eff.",
        _of("d_eff", panels.collapse),
    ),
    "fig3": Exhibit(
        "Output gradients",
        "Diabetes: γᵢ for the nine layers of eight parameters, and the regimes of its normalised mean.",
        lambda curves: [*panels.gamma_profiles(curves), panels.regimes(curves)],
    ),
    "fig4": Exhibit(
        "Noise programming",
        "Diabetes: the mean test MSE over the rate and the programming strength.",
        lambda curves: panels.programming_maps(group(curves, SIGMA)),
    ),
    "fig5": Exhibit(
        "Molecules",
        "The graph network: errors, the gap against d_eff, and d_eff against the purity.",
        _of("train", "test", panels.gap_against_dimension, panels.collapse),
    ),
    "fig6": Exhibit(
        "Training size",
        "QM9-HA8 under bit flip, at four training sizes.",
        _of("train", "test", "gen_gap"),
    ),
    "fig7": Exhibit(
        "The surrogate's dimension",
        "Diabetes: the dimension of the noise-order surrogate, on the runs of fig2.",
        _of("d_eff_surrogate", lambda curves: panels.collapse(curves, "d_eff_surrogate")),
    ),
    "fig8": Exhibit(
        "Training length",
        "QM9-HA8 under bit flip: the same runs, read at three epochs.",
        lambda curves: [*panels.by_epoch(curves, "train"), *panels.by_epoch(curves, "test")],
    ),
    "fig9": Exhibit(
        "Readouts",
        "QM9-HA8 under bit flip, 80 molecules: the linear readout against the MLP.",
        _of("train", "test", "gen_gap", "d_eff", "d_eff_circuit"),
    ),
    "fig10": Exhibit(
        "Channels on molecules",
        "QM9-HA8, 160 molecules, under each channel.",
        _of("train", "test", _normalised("gen_gap"), _normalised("d_eff")),
    ),
    "fig11": Exhibit(
        "Measurement basis",
        "QM9-HA8 under phase damping, 160 molecules, measured in the Z and the X basis.",
        _of("train", "test", _normalised("d_eff"), panels.gap_against_dimension),
    ),
    "table1": Exhibit("Effective gate counts"),
}


def show(name: str, curves: Curves, remark: str = "") -> list[Block]:
    """The exhibit from whatever runs finished, with `remark` printed in its figure."""
    exhibit = EXHIBITS[name]
    if exhibit.panels is None:
        return [*tables.gate_counts(curves)]
    return [Picture(name, exhibit.caption, exhibit.panels(curves), remark)] if curves else []
