# The shipped top model. Starts from cpt-first.
epochs: 4
learning_rate: 0.0015
seed: 1
