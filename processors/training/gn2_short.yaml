# A quarter of an hour of training, on the default tracker alone.
task: flavour
network: gn2
epochs: 3
