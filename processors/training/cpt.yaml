# The shipped top model. Starts from cpt-first.
epochs: 5
learning_rate: 0.0015
seed: 1
