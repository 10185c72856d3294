# A filter between the hard process and the shower, for a tight selection of ttbar with large missing momentum.
task: filter
label: selected and count(leptons) == 1 and count(jets) >= 4 and met.pt > 150
collection: HardPart
costs: {generation: 45, network: 20, simulation: 1200}  # microseconds, in `hepreco generate tt`
epochs: 4
batch_size: 256
spectators:
  met: met.pt
  ht: sum(jets.pt)
  n_jets: count(jets)
  lepton_pt: leptons[0].pt
  lepton_eta: leptons[0].eta
