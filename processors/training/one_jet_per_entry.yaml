# GN2 on files that are not NanoAOD: one jet an entry, lengths in mm, no track uncertainties, vertex labels only.
task: flavour
network: gn2
track_variables: [d0, z0SinTheta, dphi, deta, qOverP, signedD0, signedZ0SinTheta]
track_cuts: {min_pt: 0, max_d0: 50, max_z0_sin_theta: 50}
epochs: 4  # 14,000 jets are soon learned by heart
batch_size: 128
selection:
  jets: {min_pt: 10}
layout:
  tree: tree
  branches:
    Jet_*: jet_*
    Jet_mass: jet_M
    Jet_hadronFlavour: jet_flav
    PFCands_*: trk_*
    PFCands_dz: trk_z0
    PFCands_vertex: trk_vtx_index
  scale: {PFCands_d0: 0.1, PFCands_dz: 0.1}
