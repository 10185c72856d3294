# The first stage of cpt.
epochs: 18
