# The shipped classifier under wrongly calibrated jets.
datasets:
  ttDM: {files: ttDM_100_test.root}
  tt: {files: dilepton_test.root}
signals: ttDM
models: ttdm
scan:
  jet_scale: [-0.2, -0.1, 0.1, 0.2, 0.35, 0.5]
  jet_resolution: [0.1, 0.2, 0.35, 0.5]
style:
  energy: 13
  labels: {ttDM: '$t\bar{t}$ + 100 GeV scalar', tt: '$t\bar{t}$'}
