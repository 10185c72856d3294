# The nominal branches of a TopCPToolkit ntuple. The names of its selections and its tagger depend on the job's settings.
tree: reco
unit: MeV
sums_histogram: CutBookkeeper_*_NOSYS
branches:
  Jet_*: jet_*
  Jet_pt: jet_pt_NOSYS
  Jet_energy: jet_e_NOSYS
  Jet_btag: jet_GN2v01_FixedCutBEff_77_select
  Electron_*: el_*
  Electron_pt: el_pt_NOSYS
  Electron_energy: el_e_NOSYS
  Muon_*: mu_*
  Muon_pt: mu_pt_NOSYS
  Muon_energy: mu_e_NOSYS
  MET_pt: met_met_NOSYS
  MET_phi: met_phi_NOSYS
  genWeight: weight_mc_NOSYS
  run: runNumber
  event: eventNumber
keep:
  Jet: jet_select_baselineJvt_NOSYS
  Electron: el_select_tight_NOSYS
  Muon: mu_select_tight_NOSYS
