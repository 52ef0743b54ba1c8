# The paper's quantum GNN on QM9's molecules of eight heavy atoms: 310 parameters, 80 training molecules.
model:
  class_path: qgnn.QuantumGNN
  init_args:
    bond_block: symmetric
    readout: linear
    basis: Z
    noise: {channel: bit_flip, beta: 0.05}
    seed: 0
data:
  class_path: datamodules.QM9DataModule
  init_args:
    heavy_atoms: 8
    split_seed: 0
    batch_size: 16
optimizer:
  class_path: torch.optim.Adam
  init_args: {lr: 0.03, fused: true}
trainer:
  max_epochs: 300
  gradient_clip_val: 1.0
  precision: 64-true
  default_root_dir: runs/qm9_ha8
