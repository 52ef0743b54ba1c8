# Does d_eff still follow s₂ beyond one uniform channel? Each noise makes about one error a circuit at scale 1.
# For a device of your own: qgnn sweep purity --model.noise.calibration="[FILE]" --out DIR
base: diabetes
set:
  trainer.max_epochs: 200
grid:
  # The paper's noise, as the reference.
  - model.noise.beta: [0.01]
    model.noise.scale: &scales [0, 0.1, 0.25, 0.5, 1, 2, 4]
    model.seed: &seeds [0, 1, 2]
  - model.noise.calibration: [devices/typical.yaml]
    model.noise.scale: *scales
    model.seed: *seeds
  - model.noise.beta: [0.01]
    model.noise.drift: [{spread: 0.5, correlation_time: 20}]
    model.noise.scale: *scales
    model.seed: *seeds
  - model.noise.rules:
      - [{channel: joint_depolarizing, p: 0.03}]
      - [{channel: over_rotation, angle: 0.2, axis: X}]
      - [{channel: zz_crosstalk, angle: 0.3}]
    model.noise.scale: *scales
    model.seed: *seeds
  # Training and scores are sampled. d_eff is that of the exact circuit, at the weights so trained.
  - model.noise.beta: [0.01]
    model.shots: [100]
    model.noise.scale: *scales
    model.seed: *seeds
