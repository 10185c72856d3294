# The shipped gn2: only the track variables that PFNano has.
task: flavour
network: gn2
epochs: 3
