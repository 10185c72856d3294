# Starts from cpt-ttH-first, and also sees soft and forward jets.
selection: {jets: {min_pt: 15, max_eta: 4.7}}
epochs: 3
learning_rate: 0.002
validation_fraction: 0.02
