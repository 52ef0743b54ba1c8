# A noisy circuit between two linear layers, for any table: qgnn fit -c hybrid --data.path iris.csv --data.target species
model:
  class_path: qgnn.HybridNetwork
  init_args:
    circuit: ring
    n_qubits: 6
    n_layers: 2
    noise: {channel: depolarizing, beta: 0.01}
    seed: 0
data:
  class_path: datamodules.TableDataModule
  init_args:
    path: null
    target: null
    split_seed: 0
    batch_size: 32
    clip: false
optimizer:
  class_path: torch.optim.Adam
  init_args: {lr: 0.01, weight_decay: 0.001}
trainer:
  max_epochs: 50
  precision: 64-true
  default_root_dir: runs/hybrid
