"""The filter's network."""
