# ATLAS's 13 TeV Open Data for education, release of 2020. The cuts are those of its own example analyses.
tree: mini
unit: MeV
branches:
  Jet_*: jet_*
  Jet_btag: jet_MV2c10 > 0.8244273  # the 70% working point
  Electron_*: lep_*
  Muon_*: lep_*
  Photon_*: photon_*
  MET_pt: met_et
  MET_phi: met_phi
  genWeight: mcWeight
  run: runNumber
  event: eventNumber
keep:
  Jet: jet_pt >= 60000 or abs(jet_eta) >= 2.4 or jet_jvt >= 0.59
  Electron: abs(lep_type) == 11 and lep_isTightID and max(lep_ptcone30, lep_etcone20) < 0.15 * lep_pt
  Muon: abs(lep_type) == 13 and lep_isTightID and max(lep_ptcone30, lep_etcone20) < 0.15 * lep_pt
  Photon: photon_isTightID and max(photon_ptcone30, photon_etcone20) < 0.065 * photon_pt
