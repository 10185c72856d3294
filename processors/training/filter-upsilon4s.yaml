# The shipped filter. It starts from filter-upsilon4s-first, and takes its label and variables from there.
task: filter
network: {acceptance: [17, 150]}
loss: sampling
epochs: 3
batch_size: 256
learning_rate: 0.003
validation_fraction: 0.2
