"""The classifiers, what an MLP works out from its inputs, and the penalty that holds them steady."""
