"""Which sweeps a reproduction runs, at full size or cut down for a quick look."""

import gzip
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgnn.errors import InputError, check_choice
from qgnn.studies.reproduce.exhibits import EXHIBITS
from qgnn.studies.settings import BETA, SIGMA
from qgnn.studies.sweep.spec import Sweep, load_sweep

PCQM_SWEEP = "fig5_pcqm4mv2"
PCQM_FILE = Path("pcqm4m-v2", "raw", "data.csv.gz")
PCQM_ROWS = 3_746_620

QUICK_GRIDS = {BETA: (0, 1e-3, 5e-3, 0.02, 0.1, 0.5, 1), SIGMA: (0, 2**-7, 2**-4), "model.seed": (0, 1)}
QUICK_SHORTENING = 5  # divides the epochs that the sweeps set, which are the molecular ones
_EPOCH_KEYS = ("trainer.max_epochs", "gap.epochs")


@dataclass(frozen=True)
class Plan:
    """`pcqm_note` says that PCQM4Mv2 is missing or a sample. It is empty otherwise."""

    exhibits: Sequence[str]
    sweeps: Mapping[str, Sweep]
    quick: bool = False
    pcqm_note: str = ""


def make_plan(only: str | None, quick: bool, pcqm_root: Path) -> Plan:
    """`only` is a comma-separated list of exhibits, or None for all."""
    asked = EXHIBITS if only is None else [name.strip().lower() for name in only.split(",")]
    for name in asked:
        check_choice("--only", name, EXHIBITS)
    exhibits = [name for name in EXHIBITS if name in asked]
    sweeps, note = {name: load_sweep(name) for name in exhibits}, ""
    if "fig5" in exhibits:
        file = pcqm_root / PCQM_FILE
        if file.is_file():
            sweeps[PCQM_SWEEP] = load_sweep(
                PCQM_SWEEP, {"data.root": str(pcqm_root.resolve()), "data.download": False}
            )
            if (rows := _count_rows(file)) < PCQM_ROWS:
                note = f"PCQM4Mv2 is measured on a sample: {rows:,} of the full set's {PCQM_ROWS:,} rows."
        else:
            note = (
                f"PCQM4Mv2 is not measured: there is no {file}. Put OGB's file there, "
                "or name the folder that holds pcqm4m-v2/ with --pcqm-root."
            )
    if quick:
        sweeps = {name: cut_down(sweep) for name, sweep in sweeps.items()}
    return Plan(exhibits, sweeps, quick, note)


def cut_down(sweep: Sweep) -> Sweep:
    """Fewer rates, strengths and seeds, and shorter training on molecules."""

    def smaller(key: str, value: Any) -> Any:
        if key in QUICK_GRIDS:
            return [level for level in value if level in QUICK_GRIDS[key]]
        if key not in _EPOCH_KEYS:
            return value
        return (
            [smaller(key, item) for item in value] if isinstance(value, list) else value // QUICK_SHORTENING
        )

    settings, *grids = (
        {key: smaller(key, value) for key, value in mapping.items()}
        for mapping in (sweep.settings, *sweep.grids)
    )
    return Sweep(sweep.base, settings, grids)


def _count_rows(file: Path) -> int:
    try:
        with gzip.open(file) as lines:
            return sum(1 for _ in lines) - 1
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {file}: {error}") from error
