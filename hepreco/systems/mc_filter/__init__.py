"""The Monte Carlo filter, which picks the generated events that are worth simulating."""
