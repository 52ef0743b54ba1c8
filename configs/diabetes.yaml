# The paper's four-qubit regressor: 72 parameters, 40 training rows, full-batch Adam.
model:
  class_path: qgnn.QuantumRegressor
  init_args:
    n_layers: 9
    noise: {channel: depolarizing, beta: 0.0}
    seed: 0
data:
  class_path: datamodules.DiabetesDataModule
  init_args:
    split_seed: 0
optimizer:
  class_path: torch.optim.Adam
  init_args: {lr: 0.01}
trainer:
  max_epochs: 800
  precision: 64-true
  default_root_dir: runs/diabetes
