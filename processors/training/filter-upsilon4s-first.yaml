# The first stage of the shipped filter, with Belle II's stage costs.
task: filter
label: passSkim
vertices: true
probability: passProbability
epochs: 5
batch_size: 256
learning_rate: 0.004
reweight:
  Mbc: Reco_Mbc
  deltaE: Reco_deltaE
  aplanarity: Reco_aplanarity
  sphericity: Reco_sphericity
  thrust: Reco_thrust
  missingEnergy: Reco_missingEnergy
  missingMass2: Reco_missingMass2
  missingMomentum: Reco_missingMomentum
spectators:
  tagSize: Reco_tagSize
  nTracks: Reco_nTracks
  nPhotons: Reco_nPhotons
  photonEnergy: Reco_photonEnergy
