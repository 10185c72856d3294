# As varied_detector.yaml, with less radiation: the experiments' tunes have a weaker coupling than Pythia's 0.1365.
vary_detector: true
pythia:
  - TimeShower:alphaSvalue = 0.12
  - SpaceShower:alphaSvalue = 0.12
