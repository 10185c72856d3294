"""Pythia events through a fast detector simulation into NanoAOD-like ROOT files."""
