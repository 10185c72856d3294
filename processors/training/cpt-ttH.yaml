# Qiu et al.'s model: particle-level ttH, and nothing else. Starts from cpt-ttH-first, and has more events.
epochs: 3
learning_rate: 0.001
validation_fraction: 0.02
seed: 1
