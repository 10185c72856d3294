# Qiu et al.'s set-up: models trained on particle-level ttH, on that and on two processes that they never saw.
datasets:
  ttH: {files: ttH_particle_test.root}
  tt: {files: tt_particle_test.root}
  ttW: {files: ttW_test.root}
models: [cpt-ttH, cpt-ttH-wide]
chi_square: true
style:
  energy: 13
  status: particle level
  labels:
    ttH: '$t\bar{t}H$'
    tt: '$t\bar{t}$'
    ttW: '$t\bar{t}W$'
