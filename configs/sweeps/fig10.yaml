# QM9 under four channels.
base: qm9_ha8
set:
  data.n_train: 160
  trainer.max_epochs: 300
  gap.epochs: [100, 200]  # for fig8; the same in every QM9 sweep, so that they share their runs
grid:
  - model.noise.channel: [depolarizing, bit_flip]
    model.noise.beta: [0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5]
    model.seed: &seeds [0, 1, 2, 3, 4]
  - model.noise.channel: [amplitude_damping, phase_damping]
    model.noise.beta: [0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1]
    model.seed: *seeds
