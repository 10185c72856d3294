# What the shipped filter would do to a sample that was not filtered.
datasets:
  upsilon: {files: upsilon_test.root}
models: filter-upsilon4s
style:
  labels: {upsilon: '$\Upsilon(4S) \to B^0 \bar{B}^0$'}
