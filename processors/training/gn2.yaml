# The shipped gn2: only the track variables that PFNano has. This takes 70 minutes of one core.
task: flavour
network: gn2
epochs: 12
validation_fraction: 0.03
working_points_from: tt_tracks_calibration.root  # the default tracker, and not the mixture that it is trained on
