# Starts from cpt-ttH, and also sees soft and forward jets.
selection: {jets: {min_pt: 15, max_eta: 4.7}}
epochs: 6
learning_rate: 0.002
validation_fraction: 0.02
