# The effective gate counts of fig1's runs, physical and surrogate.
base: diabetes
set:
  d_eff.surrogate: true  # the same in fig1 to fig4, fig7 and table1, so that they share their runs
grid:
  model.noise.channel: [depolarizing, bit_flip, amplitude_damping, phase_damping]
  model.noise.beta: [0, 1e-4, 3e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
  model.seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
