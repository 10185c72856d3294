# The shipped gn1: also track uncertainties and hit counts, as ATLAS has them.
task: flavour
network: gn1
track_variables: atlas
epochs: 3
