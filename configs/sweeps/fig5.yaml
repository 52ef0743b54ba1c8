# Molecules: the optimum, and the gap and purity against the effective dimension. See also fig5_pcqm4mv2.
base: qm9_ha8
set:
  trainer.max_epochs: 300
  gap.epochs: [100, 200]  # for fig8; the same in every QM9 sweep, so that they share their runs
grid:
  - model.noise.channel: [bit_flip]
    data.n_train: [80, 160]
    model.noise.beta: &rates [0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5]
    model.seed: &seeds [0, 1, 2, 3, 4]
  - model.noise.channel: [depolarizing]
    data.n_train: [160]
    model.noise.beta: *rates
    model.seed: *seeds
