# ATLAS's 13 TeV Open Data for education, release of 2025. The cuts are those of its own example analyses.
tree: analysis
branches:
  Jet_*: jet_*
  Jet_btag: jet_btag_quantile >= 3  # DL1dv01's 77% working point
  Electron_*: lep_*
  Muon_*: lep_*
  Photon_*: photon_*
  MET_pt: met
  MET_phi: met_phi
  genWeight: mcWeight
  run: runNumber
  event: eventNumber
keep:
  Jet: jet_jvt
  Electron: abs(lep_type) == 11 and lep_isTightID and lep_isTightIso
  Muon: abs(lep_type) == 13 and lep_isTightID and lep_isTightIso
  Photon: photon_isTightID and photon_isTightIso
