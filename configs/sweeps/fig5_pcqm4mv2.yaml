# fig5's PCQM4Mv2 setting. --data.root names the folder that holds pcqm4m-v2/.
base: pcqm4mv2_ha9
set:
  model.noise.channel: bit_flip
  data.n_train: 80
  trainer.max_epochs: 100
grid:
  model.noise.beta: [0, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5]
  model.seed: [0, 1, 2, 3, 4]
