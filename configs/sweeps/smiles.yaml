# The pooled GNN against noise: qgnn sweep smiles --data.path F --data.target T --out DIR
base: smiles
grid:
  model.noise.beta: [0, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.2, 0.3]
  model.seed: [0, 1, 2]
