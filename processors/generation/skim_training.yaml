# Repeats of the detector give each event a probability of passing, which teaches more than its label does.
skim: {repeats: 60}
