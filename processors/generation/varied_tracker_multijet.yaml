# Gluon jets, which the Z' does not give, with about as many at 3 TeV as at 300 GeV. Training ignores the weights.
tracks: true
vary_detector: true
vary_tracker: true
pythia:
  - PhaseSpace:pTHatMin = 250
  - PhaseSpace:bias2Selection = on
  - PhaseSpace:bias2SelectionPow = 5.5
