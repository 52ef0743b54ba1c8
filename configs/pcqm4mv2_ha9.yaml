# The paper's quantum GNN on PCQM4Mv2's molecules of nine heavy atoms: 569 parameters, 80 training molecules.
model:
  class_path: qgnn.QuantumGNN
  init_args:
    bond_block: symmetric
    readout: linear
    basis: Z
    noise: {channel: bit_flip, beta: 0.05}
    seed: 0
data:
  class_path: datamodules.PCQM4Mv2DataModule
  init_args:
    root: data  # the folder that holds pcqm4m-v2/
    heavy_atoms: 9
    split_seed: 0
    batch_size: 16
optimizer:
  class_path: torch.optim.Adam
  init_args: {lr: 0.03, fused: true}
trainer:
  max_epochs: 100
  gradient_clip_val: 1.0
  precision: 64-true
  default_root_dir: runs/pcqm4mv2_ha9
