# Another shower and fragmentation, to see how much a model depends on the generator: Pythia's tune 4C
# in place of Monash, with its older fit to LEP data.
pythia:
  - "Tune:ee = 3"
  - "Tune:pp = 5"
