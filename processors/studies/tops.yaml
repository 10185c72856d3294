# The shipped top model on samples that it never saw. `make studies` makes them, and runs this beside them.
datasets:
  tt: {files: tt_test.root}
  ttH: {files: ttH_test.root}
  ttH_particle_level: {files: ttH_particle_test.root}
style:
  energy: 13
  labels:
    tt: '$t\bar{t}$'
    ttH: '$t\bar{t}H$'
    ttH_particle_level: '$t\bar{t}H$, particle level'
