"""Event classifiers, which tell a signal from its background in spite of systematic shifts."""
