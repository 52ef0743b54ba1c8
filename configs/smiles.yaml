# The pooled quantum GNN on your own molecules: qgnn fit -c smiles --data.path my.csv --data.target gap
model:
  class_path: qgnn.QuantumGNN
  init_args:
    readout: pooled
    noise: {channel: bit_flip, beta: 0.0}
    seed: 0
data:
  class_path: datamodules.SmilesDataModule
  init_args:
    path: null
    target: null
    split_seed: 0
    batch_size: 32
    salts: whole
optimizer:
  class_path: torch.optim.AdamW
  init_args: {lr: 0.02, weight_decay: 0.2}
lr_scheduler:
  class_path: torch.optim.lr_scheduler.ExponentialLR
  init_args: {gamma: 0.965}
trainer:
  max_epochs: 100
  gradient_clip_val: 1.0
  precision: 64-true
  default_root_dir: runs/smiles
