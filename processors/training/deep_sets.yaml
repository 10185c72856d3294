# A baseline, with as many epochs as take the time that gn2 trains for.
task: flavour
network: deep-sets
epochs: 9
