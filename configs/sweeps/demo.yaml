# Thirty diabetes runs that show the test error dipping at a finite noise rate.
base: diabetes
set:
  model.noise.channel: bit_flip
grid:
  model.noise.beta: [0, 3e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2]
  model.seed: [0, 1, 2]
