# A baseline, with as many epochs as take about the time that gn2_short trains for.
task: flavour
network: deep-sets
epochs: 9
