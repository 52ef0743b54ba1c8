"""Made-up runs that follow the theory exactly, so that what a report should find is known."""

import json

import numpy as np

from qgnn import theory
from qgnn.studies.storage.run_store import CONFIG, FORMAT, SUMMARY, RunStore
from qgnn.studies.sweep.results import MANIFEST, Run
from qgnn.studies.sweep.spec import Sweep

BETA, CHANNEL, SEED, SIGMA = "model.noise.beta", "model.noise.channel", "model.seed", "programming.sigma"
G_EFF = {"depolarizing": 32, "bit_flip": 24, "amplitude_damping": 11, "phase_damping": 6}
RATES = [0, 1e-3, 5e-3, 0.02, 0.1, 0.5]


def summary_of(settings):
    beta, seed, n_train = settings.get(BETA, 0.01), settings.get(SEED, 0), settings.get("data.n_train", 80)
    beta *= settings.get("model.noise.scale", 1)
    g_eff = G_EFF[settings.get(CHANNEL, "bit_flip")]
    s = float(theory.purity(min(beta + settings.get(SIGMA, 0) / 8, 0.5), g_eff))
    scale = 1 + 0.02 * seed
    train, test = (scale * float(mse) for mse in theory.predicted_mses(s, 70, n_train, 0.2, 0.145))
    gamma = s ** np.linspace(2, 1, 12) * (1 + 0.3 * np.sin(np.arange(12)))
    epochs = settings.get("gap.epochs", [])
    return {
        "train_mse": train,
        "test_mse": test,
        "gen_gap": test - train,
        "d_eff": 70 * s * scale,
        "d_eff_circuit": 70 * s * scale,
        "d_eff_surrogate": 70 * float(theory.purity(min(beta, 0.5), 2 * g_eff)),
        "gamma": gamma.tolist(),
        "gamma_mean": gamma.mean(),
        "n_circuit_params": 12,
        "g": 126,
        "epochs": settings.get("trainer.max_epochs", 300),
        "target_unit": "eV",
        "history": {
            str(epoch): {"train_mse": train + 5 / epoch, "test_mse": test + 5 / epoch} for epoch in epochs
        },
    }


def runs_of(sweep, summarise=summary_of):
    """`sweep` is a Sweep or one grid. A run that `summarise` gives None for has failed, and is left out."""
    sweep = sweep if isinstance(sweep, Sweep) else Sweep("diabetes", {}, [sweep])
    runs = []
    for index, point in enumerate(sweep.points()):
        settings = {**sweep.settings, **point}
        noise = {"channel": settings.get(CHANNEL, "bit_flip"), "beta": settings.get(BETA, 0.01)}
        noise |= {
            name: settings[key]
            for name in ("scale", "readout_error")
            if (key := f"model.noise.{name}") in settings
        }
        config = {
            "model": {"init_args": {"noise": noise | settings.get("model.noise", {})}},
            "data": {"init_args": {"n_train": settings.get("data.n_train", 80)}},
            "programming": {"sigma": settings.get(SIGMA, 0.0)},
        }
        if (summary := summarise(settings)) is not None:
            runs.append(Run(f"run{index}", point, config, summary))
    return runs


def write_sweep(folder, runs, missing=0, controls=()):
    """A sweep's folder as the engine leaves it."""
    files = {
        run.id: {CONFIG: json.dumps(run.config).encode(), SUMMARY: json.dumps(run.summary).encode()}
        for run in runs
    }
    folder.mkdir(parents=True, exist_ok=True)
    RunStore(folder).add(list(files), list(files.values()))
    entries = [{"id": run.id, "settings": run.settings, "channel": None} for run in runs]
    entries += [{"id": "failed", "settings": {}, "channel": None}] * missing
    manifest = {"format": FORMAT, "store": ".", "runs": entries, "controls": list(controls)}
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return folder
