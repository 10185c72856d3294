# The taggers' training samples: each block of events has its own detector and tracker.
tracks: true
vary_detector: true
vary_tracker: true
