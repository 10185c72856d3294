# As filter-ttbar.yaml, for a tight selection that depends less on radiation, which the hard process cannot know.
task: filter
label: selected and count(leptons) == 1 and count(jets) >= 4 and leptons[0].pt > 120
collection: HardPart
costs: {generation: 45, network: 20, simulation: 1200}
epochs: 4
batch_size: 256
spectators:
  met: met.pt
  ht: sum(jets.pt)
  n_jets: count(jets)
  lepton_pt: leptons[0].pt
  lepton_eta: leptons[0].eta
