# A detector unlike the shipped models': jets that are low and coarse, worse MET, and fewer b-tags.
detector: {jet_scale: 0.88, jet_stochastic: 1.3, unclustered_resolution: 30, b_efficiency: 0.6, light_mistag: 0.03}
