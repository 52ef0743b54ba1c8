# QM9 under phase damping, measured in the Z and the X basis.
base: qm9_ha8
set:
  model.noise.channel: phase_damping
  data.n_train: 160
  trainer.max_epochs: 300
  gap.epochs: [100, 200]  # for fig8; the same in every QM9 sweep, so that they share their runs
grid:
  model.basis: [Z, X]
  model.noise.beta: [0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1]
  model.seed: [0, 1, 2, 3, 4]
