# The third stage of cpt, and the first of the top-pair network. Starts from cpt-second.
# models.mk copies this file to the samples' folder, where its paths start.
network: {body: top-pair}
enriching:
  - {files: heavy_varied.root, prior_weight: 0.05}
  - {files: dilepton_varied_1.root, min_leptons: 2}
epochs: 4
learning_rate: 0.002
validation_fraction: 0.02
