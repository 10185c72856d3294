# The talk's model: particle-level ttH, and nothing else.
epochs: 12
validation_fraction: 0.02
