# The shipped top model. Starts from cpt-second, and has more events.
epochs: 3
batch_size: 1024
learning_rate: 0.0008
seed: 2
