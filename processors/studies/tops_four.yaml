# Four tops, at particle level.
datasets:
  tttt: {files: tttt_test.root}
models: cpt-tttt
style:
  energy: 13
  status: particle level
  labels: {tttt: '$t\bar{t}t\bar{t}$'}
