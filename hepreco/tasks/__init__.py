"""For each system: its features, its training targets, and the decoding of its outputs."""
