# cpt on the fast detector simulation.
datasets:
  tt: {files: tt_test.root}
  ttH: {files: ttH_test.root}
chi_square: true
style:
  energy: 13
  labels:
    tt: '$t\bar{t}$'
    ttH: '$t\bar{t}H$'
