# Diabetes under four channels: test error over the noise rate and the programming strength.
base: diabetes
grid:
  # The unprogrammed runs are fig1's, and only they pay for the surrogate.
  - model.noise.channel: &channels [depolarizing, bit_flip, amplitude_damping, phase_damping]
    programming.sigma: [0]
    model.noise.beta: &rates [0, 1e-4, 3e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
    model.seed: &seeds [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    d_eff.surrogate: [true]
  - model.noise.channel: *channels
    programming.sigma: [0.0009765625, 0.001953125, 0.00390625, 0.0078125, 0.015625, 0.03125, 0.0625, 0.125, 0.25, 0.5]
    model.noise.beta: *rates
    model.seed: *seeds
