# A baseline on gn2's samples. An epoch takes about a quarter of gn2's time.
task: flavour
network: deep-sets
epochs: 28
validation_fraction: 0.03
