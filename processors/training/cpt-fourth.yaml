# The fourth and longest stage of cpt. Starts from cpt-third.
# models.mk copies this file to the samples' folder, where its paths start.
enriching:
  - {files: heavy_varied.root, prior_weight: 0.05}
  - {files: [dilepton_varied_1.root, dilepton_varied_2.root], min_leptons: 2}
epochs: 9
learning_rate: 0.0015
weight_decay: 0.04
validation_fraction: 0.02
seed: 1
