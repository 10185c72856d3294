# gn2_short without the heads for track origins and vertices.
task: flavour
network: gn2
track_outputs: false
epochs: 3
