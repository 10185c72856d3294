# A filter between Pythia and Delphes, for ttbar with one lepton and large missing momentum.
task: filter
label: count(leptons) == 1 and count(jets) >= 4 and count(bjets) >= 1 and met.pt > 100
costs: {generation: 1, network: 0.1, simulation: 100}
collection: Reduced
mirror: true
weight_decay: 0.2
epochs: 10
spectators:
  met: met.pt
  ht: sum(jets.pt)
  n_jets: count(jets)
  lepton_pt: leptons[0].pt
  lepton_eta: leptons[0].eta
