"""An analysis's settings, the checks before a run, the coffea processor, and how it is run over files."""
