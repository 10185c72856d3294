# The second stage of cpt: a covariant model like cpt-ttH, for a detector. Starts from cpt-first.
epochs: 4
learning_rate: 0.0015
seed: 1
