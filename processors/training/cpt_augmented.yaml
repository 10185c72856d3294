# A top model that has seen wrongly calibrated jets.
augmentation: {jet_scale: 0.1}
