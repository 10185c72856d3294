# The shipped classifier. The background is given with --background.
task: classifier
augmentation: {jet_scale: 0.2, jet_resolution: 0.1}
epochs: 16
learning_rate: 0.001
