"""Reading files of events, with one module for each format."""
