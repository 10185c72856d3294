# The shipped classifier. The background is given with --background.
task: classifier
all_jets: true
network: {layers: [64, 64, 64]}
augmentation: {jet_scale: 0.2, jet_resolution: 0.1}
steadiness: {yields: 0.03}
epochs: 14
batch_size: 4096
learning_rate: 0.005
