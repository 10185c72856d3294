# The first stage of the particle-level models.
epochs: 12
validation_fraction: 0.02
