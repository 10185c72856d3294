# Another detector for each block of events, to train a model that suits many.
vary_detector: true
