# A baseline: the impact-parameter likelihood.
task: flavour
network: likelihood
track_variables: significances
