# Tops that decay independently of each other, as Pythia leaves them.
spin_correlations: false
