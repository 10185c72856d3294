# The shipped top model. Starts from cpt-third.
# models.mk copies this file to the samples' folder, where its paths start.
enriching:
  - {files: heavy_varied.root, prior_weight: 0.06}
  - {files: [dilepton_varied_1.root, dilepton_varied_2.root, dilepton.root], min_leptons: 2}
epochs: 7
learning_rate: 0.0012
weight_decay: 0.03
validation_fraction: 0.01
seed: 3
