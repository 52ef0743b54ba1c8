# The quantum regressor on your own table: qgnn fit -c table --data.path my.csv --data.target price
model:
  class_path: qgnn.QuantumRegressor
  init_args:
    n_layers: 2
    noise: {channel: depolarizing, beta: 0.0}
    seed: 0
data:
  class_path: datamodules.TableDataModule
  init_args:
    path: null
    target: null
    split_seed: 0
    batch_size: 64
optimizer:
  class_path: torch.optim.Adam
  init_args: {lr: 0.01}
trainer:
  max_epochs: 200
  precision: 64-true
  default_root_dir: runs/table
