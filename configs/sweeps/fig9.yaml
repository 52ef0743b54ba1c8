# QM9 under bit flip: the linear readout against the MLP.
base: qm9_ha8
set:
  model.noise.channel: bit_flip
  data.n_train: 80
  trainer.max_epochs: 300
  gap.epochs: [100, 200]  # for fig8; the same in every QM9 sweep, so that they share their runs
grid:
  model.readout: [linear, mlp]
  model.noise.beta: [0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5]
  model.seed: [0, 1, 2, 3, 4]
