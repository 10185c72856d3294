# A cabinetry fit of the templates in out/, for an analysis with the groups signal and background,
# the observable n_muons, and the jet variation jes.
General:
  Measurement: signal_strength
  POI: mu
  HistogramFolder: histograms/
  InputPath: "out/templates.root:{RegionPath}/{SamplePath}/{VariationPath}"
  VariationPath: nominal
Regions:
  - {Name: selected, RegionPath: selected/n_muons}
Samples:
  - {Name: data, SamplePath: data, Data: true}
  - {Name: signal, SamplePath: signal}
  - {Name: background, SamplePath: background}
Systematics:
  - {Name: jes, Type: NormPlusShape, Up: {VariationPath: jes_up}, Down: {VariationPath: jes_down}}
NormFactors:
  - {Name: mu, Samples: signal, Nominal: 1, Bounds: [0, 10]}
