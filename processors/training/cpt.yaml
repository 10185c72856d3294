# The shipped top model. Starts from cpt-fourth.
# models.mk copies this file to the samples' folder, where its paths start.
enriching:
  - {files: heavy_varied.root, prior_weight: 0.025}
  - {files: dilepton_varied_1.root, min_leptons: 2}
epochs: 1
learning_rate: 0.0003
validation_fraction: 0.02
seed: 2
