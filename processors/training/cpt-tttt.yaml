# Starts from cpt-ttH-first.
tops: 4
epochs: 9
learning_rate: 0.003
validation_fraction: 0.03
