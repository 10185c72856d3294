"""The analysis settings, the coffea processor, and how it is run over files."""
